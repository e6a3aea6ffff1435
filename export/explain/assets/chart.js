// A line chart of accuracy, which reads out the point that a pointer, a finger or the arrow keys choose.

const PLOT = { width: 480, height: 280, left: 50, right: 458, top: 12, bottom: 232 };

function evenTicks(low, high) {
  const step = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2].find((each) => (high - low) / each <= 5);
  const last = Math.max(Math.ceil(high / step - 1e-9), 1);
  const first = Math.min(Math.floor(low / step + 1e-9), last - 1);
  return Array.from({ length: last - first + 1 }, (_, k) => (first + k) * step);
}

const shareLabel = (share) => `${+(100 * share).toFixed(1)}%`;

// A point is { x, y, words }. `axis` has a title, ticks, their `label`, and perhaps a `warp`, such as a
// logarithm, and a `limit`.
function chart(lines, axis, mark) {
  const points = [...lines.flatMap((line) => line.points), ...(mark ? [mark] : [])];
  const levels = evenTicks(Math.min(...points.map(({ y }) => y)), Math.max(...points.map(({ y }) => y)));
  const scale = (ticks, from, to, warp) => (value) =>
    from + ((to - from) * (warp(value) - warp(ticks[0]))) / (warp(ticks.at(-1)) - warp(ticks[0]));
  const across = scale(axis.ticks, PLOT.left, PLOT.right, axis.warp ?? Number);
  const up = scale(levels, PLOT.bottom, PLOT.top, Number);
  const at = ({ x, y }) => ({ cx: across(x), cy: up(y) });
  const [cursor, readout] = [svg("circle.cursor", { r: 4 }), html("p.readout", { "aria-live": "polite" })];
  let shown;
  const read = (point) => {
    shown = point;
    filled(cursor, at(point), []);
    readout.replaceChildren(point.words);
  };
  const onpointer = (event) => {
    const { x, y } = pointIn(plot, event);
    read(points[nearest(points, (point) => Math.hypot(at(point).cx - x, at(point).cy - y))]);
  };
  const onkeydown = (event) => {
    const line = lines.find((each) => each.points.includes(shown)) ?? lines.at(-1);
    const stops = [...new Set([...line.points, ...(mark && line === lines.at(-1) ? [mark] : [])])];
    stops.sort((a, b) => a.x - b.x);
    const [place, other] = [stops.indexOf(shown), lines[(lines.indexOf(line) + 1) % lines.length].points];
    const beside = other[nearest(other, ({ x }) => Math.abs(x - shown.x))];
    const [ArrowLeft, ArrowRight] = [stops[place - 1] ?? shown, stops[place + 1] ?? shown];
    const moves = { ArrowLeft, ArrowRight, Home: stops[0], End: stops.at(-1) };
    const next = { ...moves, ...(lines.length > 1 && { ArrowUp: beside, ArrowDown: beside }) }[event.key];
    if (!next || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    read(next);
  };
  const limit = axis.limit && across(axis.limit.x);
  const plot = svg(
    "svg.chart",
    {
      viewBox: `0 0 ${PLOT.width} ${PLOT.height}`,
      tabindex: 0,
      role: "application",
      "aria-label": `Accuracy against ${axis.title}. The arrow keys read its points.`,
    },
    axis.limit && [
      svg("rect.beyond", { x: limit, y: PLOT.top, width: PLOT.right - limit, height: PLOT.bottom - PLOT.top }),
      svg("path.limit", { d: `M${limit} ${PLOT.top}V${PLOT.bottom}` }),
    ],
    levels.map((level) => [
      svg("path.rule", { d: `M${PLOT.left} ${up(level)}H${PLOT.right}` }),
      svg("text", { x: PLOT.left - 8, y: up(level) + 4, "text-anchor": "end" }, shareLabel(level)),
    ]),
    axis.ticks.map((tick) => svg("text", { x: across(tick), y: PLOT.bottom + 20 }, axis.label(tick))),
    svg("text", { x: (PLOT.left + PLOT.right) / 2, y: PLOT.height - 6 }, axis.title),
    lines.map(({ points, kind }) => [
      svg(`polyline.${kind}`, { points: points.map((point) => Object.values(at(point))).join(" ") }),
      points.length <= 30 && points.map((point) => svg(`circle.${kind}`, { ...at(point), r: 2.5 })),
    ]),
    mark && svg("circle.mark", { ...at(mark), r: 7 }),
    cursor,
  );
  read(mark ?? points[0]);
  const key = lines.map(({ name, kind }) => name && html(`span.${kind}`, {}, name));
  if (mark) key.push(html("span.mark", {}, "This model"));
  if (axis.limit) key.push(html("span.limit", {}, axis.limit.words));
  filled(plot, { onpointerdown: onpointer, onpointermove: onpointer, onkeydown }, []);
  return [plot, html("p.key", {}, key), readout];
}

function coveragePanel({ curve, coverage, sureAccuracy }) {
  const point = (x, y, margin) => {
    const words = `With a margin of ${whole(BigInt(margin))} it answers ${percent(x)} of these ${ITEM}s`;
    return { x, y, words: `${words}, and ${percent(y, 2)} of its answers are right.` };
  };
  const axis = { title: `Share of ${ITEM}s answered`, ticks: [0, 0.25, 0.5, 0.75, 1], label: shareLabel };
  const mark = sureAccuracy === null ? null : point(coverage, sureAccuracy, data.margin);
  return panel(
    "Accuracy against coverage",
    note("A model can say “unsure” when its best class leads by less than a margin. It then answers less often."),
    chart([{ kind: "main", points: curve.map((row) => point(...row)) }], axis, mark),
    !mark && note(`This model's margin of ${whole(BigInt(data.margin))} leaves it unsure of every ${ITEM}.`),
  );
}

// Round numbers that enclose these, on a logarithmic axis.
function roundTicks(least, most) {
  const steps = most / least > 40 ? [1] : most / least > 3 ? [1, 2, 5] : [1, 1.5, 2, 3, 5, 7];
  const round = Array.from({ length: 14 }, (_, power) => steps.map((step) => step * 10 ** power)).flat();
  const first = round.findLastIndex((tick) => tick <= least);
  return round.slice(first, Math.max(round.findIndex((tick) => tick > most), first + 1) + 1);
}

function sizePanel() {
  const budget = data.hardware?.budget;
  const line = (key, name, kind) => {
    const points = data.sizes.filter((size) => size[key] !== null).map((size) => {
      const cost = budget ? `, in about ${whole(size.cost)} ${budget.unit}` : "";
      const words = `With ${counted(size.clauses, "clause")}${cost}: ${percent(size[key], 2)} on ${name.toLowerCase()}.`;
      return { x: budget ? size.cost : size.clauses, y: size[key], words, isOwn: size.isOwn };
    });
    return { name, kind, points };
  };
  const lines = [line("train", "Training data", "minor"), line("test", "Test data", "main")].filter(
    ({ points }) => points.length,
  );
  const limit = budget && { x: budget.limit, words: `The limit: ${whole(budget.limit)} ${budget.unit}` };
  const sizes = [...lines[0].points, ...(limit ? [limit] : [])].map(({ x }) => x);
  const axis = {
    title: budget ? `Estimated ${budget.unit}` : "Clauses",
    ticks: roundTicks(Math.min(...sizes), Math.max(...sizes)),
    label: (tick) => tick.toLocaleString("en-US", { notation: "compact" }),
    warp: Math.log,
    limit,
  };
  return panel(
    "Accuracy against size",
    note(
      "Compression measured these accuracies on its way",
      hasMargin ? ", with no margin. " : ". ",
      budget
        ? ["The sizes are estimates, from the cost of this model and of parts of it. ", budget.remark]
        : "Fewer clauses fit a smaller chip.",
    ),
    chart(lines, axis, lines.at(-1).points.findLast(({ isOwn }) => isOwn)),
  );
}
