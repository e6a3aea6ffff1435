// The confusion matrix, the specialists and the hardware.

const MAX_TABLE_CLASSES = 20;
const shade = (count, total, isRight) => wash(isRight ? "for" : "against", 0.04 + 0.55 * Math.sqrt(count / total));
const cellWords = (truth, guess, count) => `${data.classes[truth]} taken for ${data.classes[guess]}: ${whole(count)}`;

function classRows({ classes }, cellsOf) {
  return classes.map(([total, right, unsure], label) =>
    html(
      "tr",
      {},
      html("th", {}, className(label)),
      cellsOf(label, total),
      html("td.accuracy", { title: `${whole(right)} of ${whole(total)}` }, total ? percent(right / total) : "–"),
      hasMargin && html("td", {}, total ? percent(unsure / total) : "–"),
    ),
  );
}

const classTitles = () => (hasMargin ? ["Accuracy", "Unsure"] : ["Accuracy"]);

function confusionTable(scores) {
  const counts = scores.classes.map(() => scores.classes.map(() => 0));
  for (const [truth, guess, count] of scores.confusion) counts[truth][guess] = count;
  const cells = (truth, total) =>
    counts[truth].map((count, guess) => {
      const style = count ? { background: shade(count, total, truth === guess) } : {};
      const title = cellWords(truth, guess, count);
      return html(count ? "td.count" : "td.count.neither", { style, title }, whole(count));
    });
  const isWordy = data.classes.some((name) => name.length * data.classes.length > 40);
  const titles = data.classes.map((_, label) => html(isWordy ? "span.upright" : "span", {}, className(label)));
  const body = html("tbody", {}, classRows(scores, cells));
  return html("div.scroll", {}, html("table.confusion", {}, heads("", ...titles, ...classTitles()), body));
}

function confusionMap(scores) {
  const size = scores.classes.length;
  const cells = scores.confusion.map(([y, x, count]) => {
    const style = { fill: wash(x === y ? "for" : "against", 0.2 + 0.8 * Math.sqrt(count / scores.classes[y][0])) };
    return svg("rect", { x, y, width: 1, height: 1, style }, svg("title", {}, cellWords(y, x, count)));
  });
  const rows = classRows(scores, (label, total) => html("td.track", {}, bar(scores.classes[label][1] / (total || 1))));
  return [
    svg("svg.matrix", { viewBox: `0 0 ${size} ${size}`, role: "img", "aria-label": "The confusion matrix" }, cells),
    html("div.scroll.short", {}, html("table", {}, heads("Class", "", ...classTitles()), html("tbody", {}, rows))),
    size < data.classes.length && note(`Only the first ${size} classes are shown.`),
  ];
}

function confusionPanel(scores) {
  const mistakes = scores.mistakes.map(([truth, guess, count], k) => [
    k > 0 && "; ",
    className(truth),
    " taken for ",
    className(guess),
    ` (${whole(count)})`,
  ]);
  return panel(
    "What it takes each class for",
    note("A row is the true class. A column is the one with the highest sum", hasMargin && ", sure or not", "."),
    data.classes.length <= MAX_TABLE_CLASSES ? confusionTable(scores) : confusionMap(scores),
    mistakes.length > 0 && note("Most common mistakes: ", mistakes, "."),
  );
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
