// Gives cocotb's `main` a model that makes its own clock.
//
// Between time steps that `main` asks the model for its next event. Ours runs the bench up to the next clock
// that the monitor cares about, so that the clocks in between cost only Verilator's own evaluation.

#include "Vtop.h"

struct ClockedBench : Vtop {
    using Vtop::Vtop;

    bool eventsPending() { return true; }

    uint64_t nextTimeSlot() {
        for (const auto seen = wake; wake == seen && !contextp()->gotFinish();) {
            clk = 1;
            eval_step();
            clk = 0;
            eval_step();
        }
        return ++steps;
    }

    uint64_t steps = 0;
};

#define Vtop ClockedBench
