// A line chart of accuracy, which reads out the point nearest to the pointer.

const PLOT = { width: 480, height: 280, left: 50, right: 458, top: 12, bottom: 232 };

function evenTicks(low, high) {
  const step = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2].find((each) => (high - low) / each <= 5);
  const last = Math.max(Math.ceil(high / step - 1e-9), 1);
  const first = Math.min(Math.floor(low / step + 1e-9), last - 1);
  return Array.from({ length: last - first + 1 }, (_, k) => (first + k) * step);
}

const shareLabel = (share) => `${+(100 * share).toFixed(1)}%`;

// A point is { x, y, words }. `axis` has a title, ticks, their `label`, and a `warp` such as a logarithm.
function chart(lines, axis, mark) {
  const points = [...lines.flatMap((line) => line.points), ...(mark ? [mark] : [])];
  const levels = evenTicks(Math.min(...points.map(({ y }) => y)), Math.max(...points.map(({ y }) => y)));
  const scale = (ticks, from, to, warp) => (value) =>
    from + ((to - from) * (warp(value) - warp(ticks[0]))) / (warp(ticks.at(-1)) - warp(ticks[0]));
  const across = scale(axis.ticks, PLOT.left, PLOT.right, axis.warp ?? Number);
  const up = scale(levels, PLOT.bottom, PLOT.top, Number);
  const at = ({ x, y }) => ({ cx: across(x), cy: up(y) });
  const [cursor, readout] = [svg("circle.cursor", { r: 4 }), html("p.readout")];
  const read = (point) => {
    filled(cursor, at(point), []);
    readout.replaceChildren(point.words);
  };
  const onpointermove = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(plot.getScreenCTM().inverse());
    const distance = (point) => Math.hypot(at(point).cx - x, at(point).cy - y);
    read(points.reduce((best, point) => (distance(point) < distance(best) ? point : best)));
  };
  const plot = svg(
    "svg.chart",
    { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": `Accuracy against ${axis.title}` },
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
  return [filled(plot, { onpointermove }, []), html("p.key", {}, key), readout];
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

function sizePanel() {
  const line = (column, name, kind) => {
    const points = data.sizes.filter((row) => row[column] !== null).map((row) => {
      const words = `With ${counted(row[0], "clause")}: ${percent(row[column], 2)} on ${name.toLowerCase()}.`;
      return { x: row[0], y: row[column], words };
    });
    return { name, kind, points };
  };
  const lines = [line(1, "Training data", "minor"), line(2, "Test data", "main")].filter(({ points }) => points.length);
  const [least, most] = [data.sizes[0][0], data.sizes.at(-1)[0]];
  const steps = most / least > 60 ? [1] : [1, 2, 5];
  const round = Array.from({ length: 12 }, (_, power) => steps.map((step) => step * 10 ** power)).flat();
  const first = round.findLastIndex((tick) => tick <= least);
  const ticks = round.slice(first, Math.max(round.findIndex((tick) => tick >= most), first + 1) + 1);
  const label = (tick) => tick.toLocaleString("en-US", { notation: "compact" });
  const mark = lines.at(-1).points.findLast(({ x }) => x === CLAUSES);
  return panel(
    "Accuracy against size",
    note("Compression measured these sizes on its way. Fewer clauses fit a smaller chip."),
    chart(lines, { title: "Clauses", ticks, label, warp: Math.log }, mark),
  );
}
