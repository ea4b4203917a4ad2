/* global profile, largest */
document.getElementById("view").textContent = largest(profile.tables.lockLines.rows, profile.first)
  .map(row => `${row[profile.first].seconds} s  ${row.lock}  ${row.func}  ${row.line}`).join("\n");
