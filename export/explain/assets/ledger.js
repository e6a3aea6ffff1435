// The votes on one image, added up in whole numbers of any size.

function classSums(decision) {
  const lines = [...decision.rows.map((row) => row.votes), decision.others, decision.bias];
  return decision.classes.map((_, k) => lines.reduce((sum, line) => sum + BigInt(line[k]), 0n));
}

function clauseLabel(card) {
  if (!card.features) return [windowPicture(card), html("span", {}, clauseName(card))];
  const rule = card.marks.map(([, , condition]) => data.conditions[condition].text).join(" and ");
  return html("span", { title: rule }, rule || "always");
}

function ledger(decision, onClause, onClass) {
  const most = largest(decision.rows.flatMap((row) => row.votes));
  const amount = (vote, shaded) => {
    const style = shaded ? { background: wash(side(vote), (0.4 * Math.abs(Number(vote))) / most) } : {};
    return html(vote == 0 ? "td.neither" : "td", { style }, signed(BigInt(vote)));
  };
  const line = (title, votes) => html("tr.rest", {}, html("th", {}, title), votes.map((vote) => amount(vote, false)));
  const rows = decision.rows.map((row, index) => {
    const [card, choose] = [data.cards[row.card], () => onClause(index)];
    const button = html("button", { type: "button" }, clauseLabel(card));
    const votes = row.votes.map((vote) => amount(vote, true));
    return html("tr.clause", { onclick: choose }, html("th", {}, button), votes);
  });
  const truth = html("small.truth", {}, "true");
  const buttons = decision.classes.map((label, k) =>
    html("button", { type: "button", onclick: () => onClass(k) }, className(label), label === decision.label && truth),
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
      others > 0 && line(`All other fired clauses (${whole(others)})`, decision.others),
      line("Bias (a head start)", decision.bias),
    ),
    html("tfoot", {}, html("tr", {}, html("th", {}, "Class sum"), sums)),
  );
  for (const button of buttons) button.parentNode.style.width = length(Math.min(0.12, 0.7 / buttons.length));
  return { table, rows, buttons };
}
