// The votes on one image, added up in whole numbers of any size.

function classSums(decision) {
  const lines = [...decision.rows.map((row) => row.votes), decision.others, decision.bias];
  return decision.classes.map((_, k) => lines.reduce((sum, line) => sum + BigInt(line[k]), 0n));
}

function ledger(decision, onClause, onClass) {
  const most = largest(decision.rows.flatMap((row) => row.votes));
  const amount = (vote, shaded) => {
    const strength = Math.round((40 * Math.abs(Number(vote))) / most);
    const style = shaded ? { background: `color-mix(in srgb, var(--${side(vote)}) ${strength}%, transparent)` } : {};
    return html(vote == 0 ? "td.neither" : "td", { style }, signed(BigInt(vote)));
  };
  const line = (title, votes) => html("tr.rest", {}, html("th", {}, title), votes.map((vote) => amount(vote, false)));
  const rows = decision.rows.map((row, index) => {
    const [card, choose] = [data.cards[row.card], () => onClause(index)];
    const button = html("button", { type: "button", onfocus: choose }, !card.features && windowPicture(card), html("span", {}, clauseName(card)));
    const votes = row.votes.map((vote) => amount(vote, true));
    return html("tr.clause", { onpointermove: choose, onclick: choose }, html("th", {}, button), votes);
  });
  const buttons = decision.classes.map((label, k) =>
    html("button", { type: "button", onclick: () => onClass(k) }, className(label)),
  );
  const sums = classSums(decision).map((sum, k) =>
    html(decision.classes[k] === decision.answer ? "td.winner" : "td", {}, signed(sum)),
  );
  const others = decision.fired - rows.length;
  const table = html(
    "table.ledger",
    {},
    heads("Clause that fired", ...buttons),
    html(
      "tbody",
      {},
      rows,
      others > 0 && line(`All ${whole(others)} other fired clauses`, decision.others),
      line("Bias (a head start)", decision.bias),
    ),
    html("tfoot", {}, html("tr", {}, html("th", {}, "Class sum"), sums)),
  );
  return { table, rows, buttons };
}
