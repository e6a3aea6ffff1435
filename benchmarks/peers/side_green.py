"""green-tsetlin's side, on its AVX2 back end.

It predicts with our clauses, but it can train only a machine whose classes share their clauses. That one is given as
many clauses as one class of ours has, so that a step feeds back to as many, and it does its own warm-up.
"""

from collections.abc import Callable

import green_tsetlin as gt
import green_tsetlin_core as core
import numpy as np
from timing import CannotRunError, Side, measure, serve
from work import Work


class Green(Side):
    def __init__(self, work: Work) -> None:
        if not work.flat:
            raise CannotRunError(
                "its `Trainer` fails on a convolutional machine, and its `Predictor` takes only flat ones"
            )
        (classes, _), (clauses, threshold, s), features = work.weights.shape, work.size, work.train.shape[1]
        state, rules = gt.DenseState(), gt.RuleSet(is_multi_label=False)
        state.c = work.state_bit(7).view(np.int8) - 1
        state.w = (work.weights[:, :, None] * np.eye(classes)[:, None]).reshape(-1, classes).astype(np.int16)
        rules.compile_from_dense_state(state)
        predictor = gt.Predictor.from_ruleset(rules)
        self.predictors = [lambda bits: [predictor.predict(image) for image in bits]]

        # These are the parts of its Trainer, which would also evaluate and copy the machine after each epoch.
        machine = gt.TsetlinMachine(features, clauses, classes, s, threshold, work.settings["budget"], True)
        machine.set_num_clause_blocks(1)
        (self.block,) = machine.construct_clause_blocks()
        self.inputs, self.feedback = core.DenseInputBlock(features), core.FeedbackBlockUniform(classes, threshold, 1)
        self.block.set_feedback(self.feedback)
        self.block.set_input_block(self.inputs)
        self.block.initialize(seed=1)
        self.epoch(work.warm_up, work.warm_up_labels)()

    def epoch(self, bits: np.ndarray, labels: np.ndarray) -> Callable[[], object]:
        self.data = bits, labels.astype(np.uint32)  # it keeps only pointers to them
        self.inputs.set_data(*self.data)
        return core.SingleThreadExecutor(self.inputs, [self.block], self.feedback, 1, 1).train_epoch


if __name__ == "__main__":
    serve(lambda work: measure(Green(work), work))
