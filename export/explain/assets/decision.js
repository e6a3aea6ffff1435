// How the answer for one image comes about.

function outcome(decision) {
  if (decision.answer === UNSURE) return "unsure";
  return decision.label === null ? "given" : decision.label === decision.answer ? "right" : "wrong";
}

function verdict(decision) {
  const [best, next] = decision.classes.map(className);
  const lead = BigInt(decision.lead);
  const margin = BigInt(data.margin);
  const truth = () =>
    outcome(decision) === "right" ? "That is right. " : ["It really is ", className(decision.label), ". "];
  const needed = outcome(decision) !== "wrong" && `; the model needs a lead of ${whole(margin)} to answer`;
  const rule = margin ? needed : !lead && "; the earlier class wins";
  return html(
    `div.verdict.${outcome(decision)}`,
    {},
    html("p.answer", {}, "The answer is ", html("strong", {}, answerName(decision.answer))),
    html(
      "p",
      {},
      decision.label !== null && truth(),
      "The sum for ",
      best,
      lead ? [" leads that for ", next, ` by ${whole(lead)}`] : [" ties with that for ", next],
      rule,
      ".",
    ),
    decision.source !== null && note(html("bdi.source", {}, decision.source)),
    decision.learned && note(`The model learned or was tuned on this ${ITEM}, or one like it, so it is no test.`),
  );
}

// Each gives an element, and functions that show a row's clause and a column's class on it.
function imageStage(decision, onPoint) {
  const fieldsOf = (row) => row.places.map((at) => field(data.specialists[data.cards[row.card].specialist], at));
  const [spot, spotCaption, heatCaption] = [html("div"), html("figcaption"), html("figcaption")];
  const heat = html("img.heat", { alt: "" });
  const point = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const [x, y] = [((event.clientX - box.x) / box.width) * WIDTH, ((event.clientY - box.y) / box.height) * HEIGHT];
    const distance = (each) => Math.hypot(each.x + each.width / 2 - x, each.y + each.height / 2 - y);
    if (decision.rows.length) onPoint(nearest(decision.rows, (row) => Math.min(...fieldsOf(row).map(distance))));
  };
  const figure = (layers, caption) => html("figure", {}, filled(framed(layers), { onclick: point }, []), caption);
  const unplaced = data.specialists.filter((specialist) => !specialist.reach).length;
  return {
    element: [
      html(
        "div.stage",
        {},
        figure([photo(decision.picture), spot], spotCaption),
        figure([photo(decision.picture, { class: "grey" }), heat], heatCaption),
      ),
      unplaced > 0 && note(`The colours leave out ${counted(unplaced, "specialist")} whose cells are not places.`),
    ],
    showClause(row) {
      spot.replaceChildren(spotlight(fieldsOf(row)));
      const drawn = row.places.length < row.matches ? ` (${row.places.length} are drawn)` : "";
      const places = `, at ${counted(row.matches, "place")}${drawn}`;
      spotCaption.replaceChildren("Where ", ...clauseName(data.cards[row.card]), " matched", places);
    },
    showClass(k) {
      heat.src = decision.heat[k];
      const key = [html("b.for", {}, "for"), " and ", html("b.against", {}, "against")];
      heatCaption.replaceChildren("Where all votes ", ...key, " ", className(decision.classes[k]), " come from");
    },
  };
}

function readingsStage(decision) {
  const [tracks, title] = [decision.features.map(() => html("td.track")), html("span")];
  const rows = decision.features.map(({ name, value }, k) =>
    html("tr", {}, html("th", {}, html("bdi", {}, name)), html("td", {}, value), tracks[k]),
  );
  const hidden = data.features - rows.length;
  return {
    element: [
      html("table.features", {}, heads("Feature", "Reading", title), html("tbody", {}, rows)),
      hidden > 0 && note(`${counted(hidden, "feature")} with fewer votes not listed.`),
    ],
    showClause(row) {
      const used = data.cards[row.card].features ?? [];
      rows.forEach((each, k) => each.classList.toggle("marked", used.includes(decision.features[k].feature)));
    },
    showClass(k) {
      title.replaceChildren("Votes for ", className(decision.classes[k]));
      tracks.forEach((track, feature) => track.replaceChildren(signedBar(decision.features[feature].heat[k])));
    },
  };
}

function decisionView(decision) {
  const detail = html("div.detail");
  let [shownRow, shownClass] = [null, 0];
  const showCard = () => {
    if (shownRow === null) return;
    detail.replaceChildren(clauseCard(decision.rows[shownRow].card, decision.classes[shownClass]));
  };
  const onClause = (index) => {
    if (index === shownRow) return;
    shownRow = index;
    rows.forEach((row, k) => row.classList.toggle("marked", k === index));
    press(rows.map((row) => row.querySelector("button")), index);
    stage.showClause(decision.rows[index]);
    showCard();
  };
  const onClass = (index) => {
    shownClass = index;
    press(buttons, index);
    stage.showClass(index);
    showCard();
  };
  const stage = isTable ? readingsStage(decision) : imageStage(decision, onClause);
  const { table, rows, buttons } = ledger(decision, onClause, onClass);
  onClass(0);
  if (rows.length) onClause(0);
  const hidden = data.classes.length - decision.classes.length;
  const help = note(
    `${whole(decision.fired)} of the model's ${whole(CLAUSES)} clauses fired. `,
    "The table lists those that most separate ",
    outcome(decision) === "wrong" ? "the answer from the true class" : "the two leading classes",
    hidden > 0 ? `, and leaves out ${counted(hidden, "class", "classes")} with lower sums. ` : ". ",
    `Choose a clause${isTable ? "" : ", a place in the image"} or a class to see more.`,
  );
  const left = html("div.evidence", {}, verdict(decision), stage.element, help);
  return html("div", {}, html("div.panel.account", {}, left, html("div.scroll", {}, table)), detail);
}

function decisionSection() {
  const marks = { right: "✓", wrong: "✗", unsure: "?", given: "→" };
  const labels = data.decisions.map((decision) => [
    !isTable && framed(photo(decision.picture)),
    html(
      "span",
      {},
      html("small", {}, decision.item === null ? `Your ${ITEM}` : `No. ${decision.item}`),
      html(`span.${outcome(decision)}`, {}, marks[outcome(decision)], " ", answerName(decision.answer)),
    ),
  ]);
  const [choices, content] = chooser("examples", labels, (index) => decisionView(data.decisions[index]));
  return [labels.length > 1 && choices, content];
}
