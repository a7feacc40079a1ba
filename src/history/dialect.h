#pragma once

#include <string_view>

namespace tandem::history {

// The SQL that differs between databases. All other statements keep to what Oracle documents too.
struct Dialect {
  std::string_view name;
  // These are the types of an id, a body, a time and an auto-incrementing primary key.
  std::string_view key;
  std::string_view text;
  std::string_view integer;
  std::string_view serial_key;
  std::string_view find_table;  // Gives a row if the table $1 is there.
  // Keeps other servers from making the tables too. It is empty where a transaction cannot.
  std::string_view lock_schema;
  std::string_view previous_id;  // The id of the response that a body continues.
  std::string_view first_rows;   // Keeps an ordered result to a thousand rows.
  // The owner on a server without keys. To Oracle, an empty string is a null.
  std::string_view nobody;
};

inline constexpr Dialect kSqliteDialect{"SQLite",
                                        "TEXT",
                                        "TEXT",
                                        "BIGINT",
                                        "INTEGER PRIMARY KEY",
                                        "SELECT 1 FROM sqlite_master WHERE name = $1",
                                        "SELECT 1",
                                        "CAST(CASE WHEN json_valid(body) THEN json_extract(body, "
                                        "'$.previous_response_id') END AS TEXT)",
                                        "LIMIT 1000",
                                        ""};

// Its JSON functions refuse a body that has \u0000.
inline constexpr Dialect kPostgresDialect{
    "PostgreSQL",
    "TEXT",
    "TEXT",
    "BIGINT",
    "BIGSERIAL PRIMARY KEY",
    "SELECT 1 FROM pg_tables WHERE tablename = $1 AND schemaname = ANY (current_schemas(false))",
    "SELECT pg_advisory_xact_lock(hashtext('tandem_schema'))",
    R"sql(substring(body from '"previous_response_id":"(resp_[^"]*)"'))sql",
    "LIMIT 1000",
    ""};

inline constexpr Dialect kMariaDbDialect{
    "MariaDB",
    "VARCHAR(160) CHARACTER SET ascii COLLATE ascii_bin",
    "LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
    "BIGINT",
    "BIGINT AUTO_INCREMENT PRIMARY KEY",
    "SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name "
    "= $1",
    "",
    R"sql(REGEXP_SUBSTR(body, '(?<="previous_response_id":")resp_[^"]*'))sql",
    "LIMIT 1000",
    "-"};

inline constexpr Dialect kOracleDialect{
    "Oracle",
    "VARCHAR2(160)",
    "CLOB",
    "NUMBER(19)",
    "NUMBER(19) GENERATED ALWAYS AS IDENTITY (ORDER) PRIMARY KEY",
    "SELECT 1 FROM all_tables WHERE owner = SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA') AND "
    "table_name = UPPER($1)",
    "",
    "JSON_VALUE(body, '$.previous_response_id')",
    "FETCH FIRST 1000 ROWS ONLY",
    "-"};

inline constexpr Dialect kSqlServerDialect{
    "Microsoft SQL Server",
    "VARCHAR(160) COLLATE Latin1_General_BIN2",
    "NVARCHAR(MAX)",
    "BIGINT",
    "BIGINT IDENTITY PRIMARY KEY",
    "SELECT 1 WHERE OBJECT_ID($1) IS NOT NULL",
    "",
    "CASE WHEN ISJSON(body) = 1 THEN JSON_VALUE(body, '$.previous_response_id') END",
    "OFFSET 0 ROWS FETCH FIRST 1000 ROWS ONLY",
    "-"};

}  // namespace tandem::history
