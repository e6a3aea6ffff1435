// The confusion matrix, the specialists and the hardware.

const MAX_TABLE_CLASSES = 20;
const colourOf = ({ truth, answer }) => (answer === UNSURE ? "unsure" : answer === truth ? "for" : "against");

// `name` gives a class as text, or as an element.
function cellWords({ truth, answer }, name) {
  if (answer === UNSURE) return [name(truth), ", answered “unsure”"];
  return answer === truth ? [name(truth), ", answered rightly"] : [name(truth), " taken for ", name(answer)];
}

const cellText = (cell) => `${cellWords(cell, (label) => data.classes[label]).join("")}: ${whole(cell.count)}`;

function classRows({ classes }, cellsOf) {
  return classes.map(([total, right], label) =>
    html(
      "tr",
      {},
      html("th", {}, className(label)),
      cellsOf(label, total),
      html("td.accuracy", { title: `${whole(right)} of ${whole(total)}` }, total ? percent(right / total) : "–"),
    ),
  );
}

// Each of these two gives its elements, and a function that marks the cell of an index.
function confusionTable(scores, choose) {
  const { confusion } = scores;
  const buttons = confusion.map((cell, index) =>
    html("button", { type: "button", "aria-label": cellText(cell), onclick: () => choose(index) }, whole(cell.count)),
  );
  const answers = [...Array(data.classes.length + hasMargin).keys()];
  const cells = (truth, total) =>
    answers.map((answer) => {
      const index = confusion.findIndex((cell) => cell.truth === truth && cell.answer === answer);
      if (index < 0) return html("td.count.neither", {}, 0);
      const background = wash(colourOf(confusion[index]), 0.04 + 0.55 * Math.sqrt(confusion[index].count / total));
      return html("td.count", { style: { background } }, buttons[index]);
    });
  const isWordy = data.classes.some((name) => name.length * data.classes.length > 40);
  const titles = answers.map((answer) => html(isWordy ? "span.upright" : "span", {}, answerName(answer)));
  const body = html("tbody", {}, classRows(scores, cells));
  const table = html("table.confusion", {}, heads("", ...titles, "Accuracy"), body);
  return [html("div.scroll", {}, table), (index) => press(buttons, index)];
}

// Its cells are too small for a finger, so a list offers them too.
function confusionMap(scores, choose) {
  const { confusion, classes } = scores;
  const place = ({ truth, answer }) => ({ x: Math.min(answer, classes.length), y: truth, width: 1, height: 1 });
  const cells = confusion.map((cell) => {
    const style = { fill: wash(colourOf(cell), 0.2 + 0.8 * Math.sqrt(cell.count / classes[cell.truth][0])) };
    return svg("rect", { ...place(cell), style }, svg("title", {}, cellText(cell)));
  });
  const onclick = (event) => {
    const { x, y } = pointIn(event.currentTarget, event);
    if (cells.length) choose(nearest(confusion.map(place), (at) => Math.hypot(at.x + 0.5 - x, at.y + 0.5 - y)));
  };
  const [viewBox, ring] = [`0 0 ${classes.length + hasMargin} ${classes.length}`, svg("rect.ring")];
  const list = html(
    "select",
    { "aria-label": "A cell of the confusion matrix", onchange: () => choose(list.selectedIndex) },
    confusion.map((cell) => html("option", {}, cellText(cell))),
  );
  const rows = classRows(scores, (label, total) => html("td.track", {}, bar(classes[label][1] / (total || 1))));
  const elements = [
    svg("svg.matrix", { viewBox, role: "img", "aria-label": "The confusion matrix", onclick }, cells, ring),
    html("div.scroll.short", {}, html("table", {}, heads("Class", "", "Accuracy"), html("tbody", {}, rows))),
    classes.length < data.classes.length && note(`Only the first ${classes.length} classes are shown.`),
    list,
  ];
  const mark = (index) => {
    list.selectedIndex = index;
    filled(ring, place(confusion[index]), []);
  };
  return [elements, mark];
}

function cellContent(cell) {
  const name = ({ item, source }) => html("bdi.source", {}, source ?? `No. ${item}`);
  const figure = (each) =>
    html("figure", {}, framed(html("img", { src: each.picture, alt: "" })), html("figcaption", {}, name(each)));
  const row = (each) => html("tr", {}, html("th", {}, name(each)), each.values.map((value) => html("td", {}, value)));
  const table = () => {
    const { featureNames } = data.scores;
    const titles = heads("", ...featureNames.map((each) => html("bdi", {}, each)));
    return [
      html("div.scroll", {}, html("table.readings", {}, titles, html("tbody", {}, cell.shown.map(row)))),
      featureNames.length < data.features && note(`Only the first ${featureNames.length} features are listed.`),
    ];
  };
  const isMistake = cell.truth !== cell.answer;
  return [
    html("h3", {}, cellWords(cell, className)),
    note(
      cell.shown.length < cell.count
        ? `The page holds ${whole(cell.shown.length)} of this cell's ${counted(cell.count, ITEM)}. `
        : `This cell has ${counted(cell.count, ITEM)}. `,
      cell.shown.length < cell.count && isMistake && ["To list all, use ", html("code", {}, "evaluate --mistakes"), "."],
    ),
    cell.shown.length > 0 && (isTable ? table() : html("div.gallery", {}, cell.shown.map(figure))),
  ];
}

function confusionPanels(scores) {
  const { confusion } = scores;
  const opened = html("div.panel.opened");
  const open = (index) => {
    mark(index);
    opened.replaceChildren();
    filled(opened, {}, cellContent(confusion[index]));
  };
  const choose = (index) => {
    open(index);
    opened.firstChild.scrollIntoView({ block: "nearest" });
  };
  const [matrix, mark] = (data.classes.length <= MAX_TABLE_CLASSES ? confusionTable : confusionMap)(scores, choose);
  const mistakes = confusion.filter(({ truth, answer }) => truth !== answer).sort((a, b) => b.count - a.count);
  const commonest = mistakes.slice(0, 5).map((cell, k) => [k > 0 && "; ", cellWords(cell, className), ` (${whole(cell.count)})`]);
  if (confusion.length) open(Math.max(confusion.indexOf(mistakes[0]), 0));
  return [
    panel(
      "What it takes each class for",
      note(`A row is the true class, and a column is the answer. Choose a cell to see its ${ITEM}s.`),
      matrix,
      mistakes.length > 0 && note("Most common mistakes: ", commonest, "."),
    ),
    confusion.length > 0 && opened,
  ];
}

function specialistsPanel(scores) {
  const isTeam = scores && data.specialists.length > 1;
  const most = isTeam && largest(scores.specialists.map(([, worth]) => worth));
  const rows = data.specialists.map(({ name, view, clauses, window }, k) => {
    const [alone, worth] = scores?.specialists[k] ?? [];
    return html(
      "tr",
      {},
      html("th", {}, html("bdi", {}, name), view !== name && html("small", {}, " ", html("bdi", {}, view))),
      html("td", {}, window.join("×")),
      html("td", {}, whole(clauses)),
      isTeam && [
        html("td", {}, percent(alone)),
        html(`td.${side(worth)}`, {}, (worth > 0 ? "+" : "") + (100 * worth).toFixed(2).replace("-", "−")),
        html("td.track", {}, signedBar(worth / most)),
      ],
    );
  });
  const titles = heads("Specialist", "Window", "Clauses", ...(isTeam ? ["Alone", "Worth", ""] : []));
  return panel(
    isTeam ? "What each specialist is worth" : "The specialists",
    note(
      `A specialist is a group of clauses that see the ${ITEM} in one way. `,
      isTeam && "Its worth is the points of accuracy that the model would lose without it.",
    ),
    html("div.scroll", {}, html("table.specialists", {}, titles, html("tbody", {}, rows))),
  );
}

function hardwarePanel({ title, source, resources, facts, refusal }) {
  const meters = resources.map(({ name, used, room }) =>
    html(
      used > room ? "div.meter.over" : "div.meter",
      {},
      html("p", {}, html("b", {}, name), `${whole(used)} of ${whole(room)} (${percent(used / room, 0)})`),
      bar(used / room),
    ),
  );
  const lines = facts.map(([label, value]) => [html("dt", {}, label), html("dd", {}, value)]);
  const figures = html("div.columns", {}, html("div", {}, meters), html("dl", {}, lines));
  return panel(title, note(source), refusal ? html("p", {}, refusal) : figures);
}
