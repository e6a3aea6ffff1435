// Clocks the bench, and writes a line of its ports each time that `wake` changes. PORTS is defined above this.
// Arguments: the file to write, the text that starts a heartbeat, and the number of classes.
#include <fstream>
#include <iostream>
#include <iterator>

// CXXRTL forces all inlining if the compiler has this attribute. Left to choose, it builds far sooner, and runs as fast.
#define always_inline no_such_attribute
#include "design.cpp"

namespace cxxrtl_design {

static const std::string &file_bytes(const std::string &name) {
  static std::map<std::string, std::string> files;
  if (!files.count(name)) {
    std::ifstream file(name, std::ios::binary);
    files[name].assign(std::istreambuf_iterator<char>(file), {});
  }
  return files[name];
}

struct player_byte : bb_p_clausewright__player__byte {
  const std::string &bytes;
  size_t position = 0;

  explicit player_byte(metadata_map &parameters) : bytes(file_bytes(parameters["FILE"].as_string())) {}

  bool eval(performer *performer) override {
    if (posedge_p_clk() && p_read) {
      position = p_first ? p_offset.get<uint32_t>() : position + p_stride.get<uint32_t>();
      p_data.next.set<uint8_t>(bytes.at(position));
    }
    return bb_p_clausewright__player__byte::eval(performer);
  }
};

std::unique_ptr<bb_p_clausewright__player__byte> bb_p_clausewright__player__byte::create(
    std::string, metadata_map parameters, metadata_map) {
  return std::make_unique<player_byte>(parameters);
}

}  // namespace cxxrtl_design

int main(int, char **arguments) {
  static cxxrtl_design::p_clausewright__bench bench;
  std::ofstream wakes(arguments[1]);
  for (int seen = -1; !bench.p_finished.get<bool>() && !bench.p_unsteady.get<bool>();) {
    bench.p_clk.set(true);
    bench.step();
    bench.p_clk.set(false);
    bench.step();
    if (bench.p_wake.get<uint8_t>() != seen) {
      seen = bench.p_wake.get<uint8_t>();
#define RECORD(name, port) wakes << name " " << bench.port << " ";
      PORTS
      wakes << "\n";
      // If the caller has been killed this fails, and that ends the simulation.
      std::cout << arguments[2] << bench.p_received.get<uint64_t>() / std::stoul(arguments[3]) << std::endl;
    }
  }
  return !wakes.flush();
}
