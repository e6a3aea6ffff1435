// A second top module, which gives the bench its clock.
module clausewright_clock;
  reg clk = 0;
  always #1 clk = !clk;
  assign clausewright_bench.clk = clk;
endmodule
