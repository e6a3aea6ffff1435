// Plays a file of beats, so that no input has to pass through Python. It acts as a memory's read port would,
// for positions that rise by one or return to 0.
module clausewright_player #(parameter FILE = "", parameter BITS = 8) (
  input clk, input read, input first, output reg [BITS-1:0] beat = 0
);
  reg [BITS-1:0] next;
  integer file;
  initial file = $fopen(FILE, "rb");

  always @(posedge clk) if (read && file != 0) begin
    if (first) begin
      if ($rewind(file) != 0) $finish;
    end
    if ($fread(next, file) != BITS / 8) $finish;
    beat <= next;
  end
endmodule
