# Arguments: a poll's `started` file, then /proc/*/stat. Prints those of its processes that still run, and all that
# they have started, in the same form: a wrapper may end on a signal and leave the real tool behind.

BEGIN {
  for (i = 2; i < ARGC; i++) {
    if ((getline line < ARGV[i]) > 0) {
      pid = line + 0
      sub(/.*\) /, "", line)
      split(line, stat, " ")
      children[stat[2]] = children[stat[2]] " " pid
      since[pid] = stat[20]
    }
    close(ARGV[i])
  }
  while ((getline < ARGV[1]) > 0) if (($1 in since) && since[$1] == $2) family($1, $3)
}

function family(pid, program,    list, count, i) {
  print pid, since[pid], program
  count = split(children[pid], list, " ")
  for (i = 1; i <= count; i++) family(list[i], program)
}
