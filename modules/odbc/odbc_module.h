#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What libtandem-odbc.so gives the program that it was built with: one connection, for one thread
// at a time. Text is UTF-8. A call that returns false has left a fault().
class TandemOdbc {
 public:
  using Row = std::vector<std::string>;  // A null is an empty string.
  struct Fault {
    std::string state;  // This is an SQLSTATE.
    std::string message;
  };

  // An open transaction is undone.
  virtual ~TandemOdbc() = default;

  // A string that starts with DBQ= and names no driver gets Oracle's.
  virtual bool connect(const std::string& connection_string) = 0;
  virtual bool run(const std::string& sql, const Row& values, std::vector<Row>& rows) = 0;
  virtual bool begin() = 0;
  virtual bool end(bool commits) = 0;

  [[nodiscard]] virtual const Fault& fault() const = 0;
  [[nodiscard]] virtual int64_t changed_rows() const = 0;
  [[nodiscard]] virtual std::string product() const = 0;  // Such as "Oracle".
};

// The caller owns the result.
extern "C" [[gnu::visibility("default")]] TandemOdbc* tandem_open_odbc();
