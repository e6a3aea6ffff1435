// The page, from top to bottom.

const CLAUSES = data.specialists.reduce((sum, specialist) => sum + specialist.clauses, 0);

function masthead(sections) {
  const { scores } = data;
  const figures = [
    scores && [percent(scores.accuracy, 2), `right, on ${counted(scores.images, ITEM)}`],
    scores && hasMargin && scores.sureAccuracy !== null &&
      [percent(scores.sureAccuracy, 2), `right, on the ${percent(scores.coverage)} it is sure of`],
    [whole(CLAUSES), CLAUSES === 1 ? "clause" : "clauses"],
    [whole(data.classes.length), "classes"],
    isTable ? [whole(data.features), "features a row"] : [`${WIDTH}×${HEIGHT}`, "pixels an image"],
  ];
  const firing = isTable
    ? "It fires when a few readings are all above or below their levels."
    : "It slides a window over the image, and fires if all of its conditions hold at one place.";
  const winning =
    hasMargin
      ? "If it leads by too little, the answer is “unsure”."
      : "Nothing else happens, so every answer can be traced.";
  const steps = [
    ["A clause is a small rule.", firing],
    ["A clause that fires votes.", "It adds a whole number to a class's sum, or takes one away."],
    ["The highest sum wins.", winning],
  ];
  return html(
    "header.masthead",
    {},
    html("nav", {}, html("b", {}, "Clausewright"), sections.map(([id, title]) => html("a", { href: `#${id}` }, title))),
    html(
      "div.headline",
      {},
      html("h1", {}, data.title),
      html("div.figures", {}, figures.map((each) => each && html("p", {}, html("b", {}, each[0]), each[1]))),
    ),
    html("ol.steps", {}, steps.map(([first, rest]) => html("li", {}, html("b", {}, first), rest))),
    !scores && html(
      "p.hint",
      {},
      "This page was made without data. Give the explain command a DATA, and it adds real matches beside each clause, ",
      "how often each fires, worked examples, the confusion matrix, each specialist's worth and the coverage curve.",
    ),
  );
}

function legend() {
  if (data.cards.every((card) => card.features)) return null;
  const shapes = data.conditions.filter((condition) => condition.symbol);
  const [wanted, unwanted] = [true, false].map((wish) => shapes.find((condition) => condition.wanted === wish));
  const swatch = (kind) => svg("svg.icon", { viewBox: "0 0 1 1" }, svg(`rect.${kind}`, { width: 1, height: 1 }));
  const entries = [
    shapes.length < data.conditions.length &&
      [[127, -128].map((push) => icon([{ push: [push, push, push] }])), "must be about this shade or colour"],
    wanted && [icon([wanted]), "this shape must be there"],
    unwanted && [icon([unwanted]), "this shape must not"],
    data.conditions.some(({ strength }) => strength) && [strengthMeter([2, 3]), "how strong it must be to count"],
    [swatch("anything"), "anything"],
    [swatch("allowed"), "where the window may slide"],
  ];
  return html("ul.legend", {}, entries.map((entry) => entry && html("li", {}, entry)));
}

function clausesSection() {
  const group = (title, label, numbers) =>
    numbers.length > 0 && [html("h3", {}, title, className(label)), numbers.map((number) => clauseCard(number, label))];
  const show = (label) => {
    const [inFavour, against] = data.telling[label];
    const groups = [group("Votes for ", label, inFavour), group("Votes against ", label, against)];
    return html("div", {}, groups, !groups.some(Boolean) && note("No clause singles out this class."));
  };
  const [choices, content] = chooser("classes", data.telling.map((_, label) => className(label)), show);
  const hidden = CLAUSES - data.cards.length;
  return [
    note(
      data.sample
        ? `These clauses do most to set each class apart, judged on ${counted(data.sample, ITEM)}. `
        : "These clauses have the strongest votes for and against each class. ",
      hidden > 0 && `The page draws ${counted(data.cards.length, "clause")}; ${whole(hidden)} more are not drawn. `,
      data.telling.length < data.classes.length && `Only the first ${data.telling.length} classes are offered.`,
    ),
    choices,
    legend(),
    content,
  ];
}

function scoresSection() {
  const { scores } = data;
  const panels = [
    scores && confusionPanel(scores),
    scores && coveragePanel(scores),
    specialistsPanel(scores),
    data.sizes.length > 0 && sizePanel(),
  ];
  return html("div.columns", {}, panels);
}

const sections = [
  data.decisions.length > 0 && ["decision", "How it decides", [decisionSection(), legend()]],
  ["clauses", "What it looks for", clausesSection()],
  ["scores", data.scores || data.sizes.length ? "How well it does" : "What it is made of", scoresSection()],
  data.hardware && ["hardware", "On the device", hardwarePanel(data.hardware)],
].filter(Boolean);

document.title = `${data.title}, explained`;
document.body.append(
  hatching(),
  masthead(sections),
  html("main", {}, sections.map(([id, title, content]) => html("section", { id }, html("h2", {}, title), content))),
  html("footer", {}, note(`Made by Clausewright from the model whose fingerprint begins ${data.fingerprint}.`)),
);
