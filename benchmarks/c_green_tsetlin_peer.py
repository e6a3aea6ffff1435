"""green-tsetlin's side of `c_beside_green_tsetlin.py`: it exports the clauses in the current folder, both its ways."""

import green_tsetlin
import numpy as np

state, work = green_tsetlin.DenseState(), np.load("clauses.npz")
state.c, state.w = np.where(work["include"], 0, -1).astype(np.int8), work["weights"].astype(np.int16)
rules = green_tsetlin.RuleSet(is_multi_label=False)
rules.compile_from_dense_state(state)
for exporter in ("simple_c", "topological_c"):
    green_tsetlin.Predictor.from_ruleset(rules).export_as_program(f"{exporter}.h", exporter=exporter)
