"""Saves a trained TMU classifier for `clausewright import`. It needs only NumPy, so it runs where TMU does.

from save_tmu import save_tmu
save_tmu(machine, "machine.npz", X_train[:100])
"""

from typing import Any

import numpy as np

VERSION = 1


def save_tmu(machine: Any, path: Any, examples: Any = None) -> None:
    """With `examples`, inputs as `machine.predict` takes them, the import checks its class sums against TMU's."""
    np.savez_compressed(path, **tmu_arrays(machine, examples))


def tmu_arrays(machine: Any, examples: Any = None) -> dict[str, Any]:
    """The machine's state as TMU keeps it. Nothing is decoded here."""
    kinds = {kind.__name__ for kind in type(machine).__mro__}
    # TMU's other machines have the same attributes, but do not vote in the same way.
    if not kinds & {"TMClassifier", "TMCoalescedClassifier"}:
        raise ValueError(f"it is a {type(machine).__name__}; give a live TMClassifier or TMCoalescedClassifier")
    if not machine.initialized:
        raise ValueError("it is not trained; call its fit first")
    classes, coalesced = machine.weight_banks.classes(), "TMCoalescedClassifier" in kinds
    banks = [machine.clause_bank] if coalesced else [machine.clause_banks[label] for label in classes]
    arrays = {
        "save_tmu_version": VERSION,
        "coalesced": coalesced,
        "dim": banks[0].dim,
        "patch_dim": banks[0].patch_dim,
        "weights": [machine.weight_banks[label].get_weights() for label in classes],
    }
    if hasattr(banks[0], "clause_bank_included"):  # platform="CPU_sparse"
        arrays["included"] = [bank.clause_bank_included for bank in banks]
        arrays["included_length"] = [bank.clause_bank_included_length for bank in banks]
    else:
        for bank in banks:
            if hasattr(bank, "synchronize_clause_bank"):  # platform="CUDA", whose copy on the host may be stale
                bank.synchronize_clause_bank()
        shape = banks[0].number_of_clauses, banks[0].number_of_ta_chunks, banks[0].number_of_state_bits_ta
        arrays["states"] = [bank.clause_bank.reshape(shape) for bank in banks]
    if examples is not None:
        arrays["examples"] = examples
        arrays["example_sums"] = machine.predict(examples, clip_class_sum=False, return_class_sums=True)[1]
    return {name: np.asarray(value) for name, value in arrays.items()}
