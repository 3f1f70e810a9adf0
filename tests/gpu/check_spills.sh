#!/bin/sh
# Usage: check_spills.sh ALLOWED OBJECT...
# Prints what ptxas said of each function in the objects, and fails if one stores more spilled bytes
# than a line of ALLOWED grants it, or if there is no function at all.
set -eu
allowed=$1
shift
for object; do
  case $object in *.cu.o) cat "$object.ptxas" || echo "ptxas missing" ;; esac
done | c++filt | awk -v allowed="$allowed" '
  BEGIN {
    while ((getline line < allowed) > 0) {
      if (line ~ /^[0-9]+ /) granted[substr(line, index(line, " ") + 1)] = line + 0
    }
  }
  /^ptxas missing/ { failed = 1 }
  sub(/.*Function properties for /, "") {
    gsub(/tilewright::|\(anonymous namespace\)::/, "")
    name[++count] = $0
  }
  /bytes stack frame/ { stack[count] = $1; spilled[count] = $5 }
  /Used [0-9]+ registers/ { registers[count] = $5 }
  END {
    print "registers  stack  spilled"
    for (i = 1; i <= count; ++i) {
      limit = 0
      for (pattern in granted) if (name[i] ~ pattern && granted[pattern] > limit) limit = granted[pattern]
      verdict = spilled[i] > limit ? "NOT ALLOWED: " : ""
      printf "%9d %6d %8d  %s%s\n", registers[i], stack[i], spilled[i], verdict, name[i]
      if (verdict) failed = 1
    }
    exit failed || count == 0
  }'
