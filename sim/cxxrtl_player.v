// `player.v` for Yosys, which cannot read files as it simulates. cxxrtl_main.cpp plays each byte of a beat.
(* cxxrtl_blackbox *)
module clausewright_player_byte #(parameter FILE = "") (
  (* cxxrtl_edge = "p" *) input clk, input read, input first, input [31:0] stride, input [31:0] offset,
  (* cxxrtl_sync *) output [7:0] data
);
endmodule

module clausewright_player #(parameter FILE = "", parameter BITS = 8) (
  input clk, input read, input first, output [BITS-1:0] beat
);
  genvar index;
  for (index = 0; index < BITS / 8; index = index + 1) begin : bytes
    clausewright_player_byte #(.FILE(FILE)) player (
      .clk(clk), .read(read), .first(first), .stride(BITS / 8), .offset(index), .data(beat[BITS - 1 - 8 * index -: 8])
    );
  end
endmodule
