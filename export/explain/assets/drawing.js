// Pictures of clauses, of where they may look, and of the patches that they match.

const [HEIGHT, WIDTH] = data.imageSize;

// Each is drawn in a disc of radius 1, with the first ink to the right.
const SYMBOLS = {
  edge: (ink, ground) => [disc(1, ground), svg("path", { d: "M0-1A1 1 0 0 1 0 1Z", fill: ink })],
  boundary: (ink, ground) => [disc(1, "#aab"), stroke(ground, 0.2, -0.1), stroke(ink, 0.2, 0.1)],
  line: (ink, ground) => [disc(1, ground), stroke(ink, 0.5)],
  stripes: (ink, ground) => [disc(1, ink), [-0.5, 0, 0.5].map((x) => stroke(ground, 0.24, x))],
  spot: (ink, ground) => [disc(1, ground), disc(0.5, ink)],
};

const disc = (r, fill) => svg("circle", { r, fill });

function stroke(colour, width, x = 0) {
  const reach = Math.sqrt(1 - x * x) - 0.03;
  return svg("path", { d: `M${x} ${-reach}V${reach}`, stroke: colour, "stroke-width": width });
}

function symbol(condition, x, y, radius) {
  const shape = SYMBOLS[condition.symbol](...condition.inks);
  return svg(
    condition.wanted ? "g.symbol" : "g.symbol.unwanted",
    { transform: `translate(${x} ${y}) scale(${condition.wanted ? radius : 0.8 * radius})` },
    svg("g.shape", { transform: `rotate(${condition.angle ?? 0})` }, shape),
    svg("circle.rim", { r: 1 }),
    !condition.wanted && [
      svg("circle.badge", { cx: 0.68, cy: -0.68, r: 0.42 }),
      svg("path.cross", { d: "M.5-.5l.36-.36m-.36 0l.36.36" }),
    ],
  );
}

function toneColour(tones) {
  const parts = [0, 1, 2].map((part) => tones.reduce((sum, tone) => sum + tone.push[part], 128));
  return `rgb(${parts.join(" ")})`;
}

// One cell of a window: its tones colour it, and its other conditions stand on it.
function cell(conditions, x, y) {
  const [tones, shapes] = [conditions.filter((each) => !each.symbol), conditions.filter((each) => each.symbol)];
  const across = Math.ceil(Math.sqrt(shapes.length));
  const spare = (across - Math.ceil(shapes.length / across)) / 2;
  const place = (step) => 0.05 + (0.9 * (step + 0.5)) / across;
  return svg(
    "g.cell",
    {},
    svg("rect", { x, y, width: 1, height: 1, fill: tones.length ? toneColour(tones) : "#f3f0e8" }),
    shapes.map((shape, k) =>
      symbol(shape, x + place(k % across), y + place(Math.floor(k / across) + spare), 0.39 / (across + 0.15)),
    ),
  );
}

const icon = (conditions) => svg("svg.icon", { viewBox: "0 0 1 1", "aria-hidden": true }, cell(conditions, 0, 0));

const strengthWords = ([level, levels]) => `at strength ${level} of ${levels} or more`;

// Rising bars, like those of a telephone's signal.
function strengthMeter([level, levels]) {
  const bars = Array.from({ length: levels }, (_, k) => {
    const height = (k + 1) / levels;
    return svg(k < level ? "rect.reached" : "rect", { x: k, y: 1 - height, width: 0.75, height });
  });
  const attributes = { viewBox: `0 0 ${levels} 1`, preserveAspectRatio: "none", role: "img" };
  return svg("svg.strength", attributes, svg("title", {}, strengthWords([level, levels])), bars);
}

// What page.css fills "anything" with, so that it is not taken for a colour.
function hatching() {
  const layout = { patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" };
  const tile = { id: "hatching", width: 0.2, height: 0.2, ...layout };
  const stripe = (width, fill) => svg("rect", { width, height: 0.2, fill });
  return svg("svg", { width: 0, height: 0 }, svg("pattern", tile, stripe(0.2, "#c3cddd"), stripe(0.07, "#aab7cc")));
}

// Cells are named as in a spreadsheet: B3 is in the second column and the third row.
const columnName = (column) =>
  (column >= 26 ? columnName(Math.floor(column / 26) - 1) : "") + String.fromCharCode(65 + (column % 26));
const cellName = (row, column) => `${columnName(column)}${row + 1}`;

// The window, with the names of its columns and rows. A large one names only some.
function labelledWindow(card) {
  const [rows, columns] = data.specialists[card.specialist].window;
  const picture = windowPicture(card);
  if (rows * columns === 1) return picture;
  const size = Math.max(rows, columns) / 14;
  const named = (count) => [...Array(count).keys()].filter((k) => k % Math.ceil(1.3 * size) === 0);
  const viewBox = `${-1.6 * size} ${-1.3 * size} ${columns + 1.6 * size} ${rows + 1.6 * size}`;
  // Browsers misplace text that is a fraction of a unit high, so it is scaled instead.
  const label = (x, y, text) => svg("text", { transform: `translate(${x} ${y}) scale(${size / 12})` }, text);
  return filled(picture, { viewBox }, [
    named(columns).map((column) => label(column + 0.5, -0.7 * size, columnName(column))),
    named(rows).map((row) => label(-0.85 * size, row + 0.5, row + 1)),
  ]);
}

function windowPicture(card) {
  const [rows, columns] = data.specialists[card.specialist].window;
  const cells = new Map();
  for (const [row, column, condition] of card.marks) {
    const key = row * columns + column;
    cells.set(key, [...(cells.get(key) ?? []), condition]);
  }
  const lines = (count, line) => Array.from({ length: count - 1 }, (_, k) => line(k + 1)).join("");
  const grid = lines(rows, (y) => `M0 ${y}H${columns}`) + lines(columns, (x) => `M${x} 0V${rows}`);
  const drawn = [...cells].map(([key, numbers]) => {
    const conditions = numbers.map((number) => data.conditions[number]);
    const words = conditions.map(({ text, strength }) => (strength ? `${text}, ${strengthWords(strength)}` : text));
    const attributes = { "data-conditions": numbers.join(" ") };
    const [row, column] = [Math.floor(key / columns), key % columns];
    const title = svg("title", {}, [cellName(row, column), ...words].join("\n"));
    return filled(cell(conditions, column, row), attributes, [title]);
  });
  return svg(
    "svg.window",
    { viewBox: `0 0 ${columns} ${rows}`, role: "img", "aria-label": "The clause's window" },
    svg("rect.anything", { width: columns, height: rows }),
    Math.max(rows, columns) <= 40 && svg("path.grid", { d: grid }),
    drawn,
  );
}

// The pixels that a window reads when its corner is on this cell of the view.
function field(specialist, [row, column]) {
  if (!specialist.reach) return { x: 0, y: 0, width: WIDTH, height: HEIGHT };
  const { block, window: [rows, columns], reach: [top, bottom, left, right] } = specialist;
  const [y, x] = [Math.max(row * block + top, 0), Math.max(column * block + left, 0)];
  const height = Math.min((row + rows - 1) * block + bottom, HEIGHT) - y;
  return { x, y, width: Math.min((column + columns - 1) * block + right, WIDTH) - x, height };
}

function positionBox(card) {
  const { size, window: [rows, columns] } = data.specialists[card.specialist];
  const [top, bottom, left, right] = card.box;
  const [y, x] = [Math.floor((top + bottom - 1) / 2), Math.floor((left + right - 1) / 2)];
  const [height, width] = [bottom - top + rows - 1, right - left + columns - 1];
  return svg(
    "svg.position",
    { viewBox: `0 0 ${size[1]} ${size[0]}`, role: "img", "aria-label": "Where the window may be" },
    svg("title", {}, `Its corner may be in rows ${top} to ${bottom - 1} and columns ${left} to ${right - 1}.`),
    svg("rect.outside", { width: size[1], height: size[0] }),
    svg("rect.allowed", { x: left, y: top, width, height }),
    svg("rect.slider", { x, y, width: columns, height: rows }),
  );
}

const photo = (picture, attributes = {}) => html("img", { src: data.pictures[picture], alt: "", ...attributes });
const overlay = (...shapes) => svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" }, shapes);
const framed = (...layers) => html("div.frame", { style: { aspectRatio: `${WIDTH} / ${HEIGHT}` } }, layers);

// Dims all but these fields.
function spotlight(fields) {
  const id = `spotlight${spotlight.count++}`;
  const all = { width: WIDTH, height: HEIGHT };
  return overlay(
    svg("mask", { id }, svg("rect", { ...all, fill: "#fff" }), fields.map((each) => svg("rect", each))),
    svg("g", { mask: `url(#${id})` }, svg("rect.dim", all), fields.map((each) => svg("rect.match", each))),
  );
}
spotlight.count = 0;

function crop(picture, { x, y, width, height }) {
  const style = {
    left: length(-x / width),
    top: length(-y / height),
    width: length(WIDTH / width),
    height: length(HEIGHT / height),
  };
  const longer = Math.max(width, height);
  const size = { width: length(width / longer), height: length(height / longer) };
  return html("div.square", {}, html("div.frame.crop", { style: size }, photo(picture, { style })));
}
