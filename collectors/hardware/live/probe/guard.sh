# The hang guard. A GPU tool can sleep in the kernel where no signal ends it, so nothing here waits for one past the
# deadline, and none holds the connection's streams. Jobs run side by side; each runs its programs in turn.
#
# A poll's private folder, gpudrift.DEADLINE.RANDOM, holds:
#   JOB          what it ran: a "begin" and an "end" line for each program, then "done"
#   JOB.N        a program's output, with its errors in JOB.N.err
#   root         the `root` that it read, since a hang under one says nothing of another
#   started      "PID START_TICKS PROGRAM" for each process. A poll that ran late leaves this file for the next

# Sets `now` to hundredths of a second since boot.
clock() {
  read -r now _ </proc/uptime
  now=${now%.*}${now#*.}
}

# Sets `since` to a live process's start time, which tells it from a later one with the same pid.
identify() {
  since=
  read -r stat <"/proc/$1/stat" || return
  set -- ${stat##*) }
  if [ "$1" != Z ] || [ "${18}" -gt 1 ]; then since=${20}; fi
}

# Sets `stuck` to the programs that have outlived an earlier poll's deadline. Only this account's folders count.
find_stuck() {
  stuck=
  for old in "${TMPDIR:-/tmp}"/gpudrift.[0-9]*.* /dev/shm/gpudrift.[0-9]*.*; do
    [ -O "$old" ] && [ ! -L "$old" ] && [ -f "$old/started" ] || continue
    due=${old%.*}
    due=${due##*.}
    [ "$due" -le "$now" ] || continue
    alive=
    while read -r pid start program; do
      identify "$pid" && [ -n "$since" ] && [ "$since" = "$start" ] && alive="$alive $program "
    done <"$old/started"
    read -r old_root <"$old/root" && [ "$old_root" = "$root" ] && stuck=$stuck$alive
    # A poll that has just ended may still be sending its files.
    [ -z "$alive" ] && { [ -e "$old/sent" ] || [ $((due + 60000)) -lt "$now" ]; } && rm -rf "$old"
  done
}

note() {
  printf '%s\t%s\t%s\t%s\t%s\n' "$@" >>"$dir/$job"
}

# run TOPIC SUBJECT PROGRAM [ARGUMENT...] sets `out` and returns the program's status. A stuck program ends the job.
run() {
  topic=$1 subject=$2 step=$((step + 1))
  out=$dir/$job.$step
  shift 2
  [ -e "$dir/late" ] && exit
  note begin "$out" "$topic" "$subject" "$*"
  case $stuck in *" $1 "*) note end still-stuck; note done; exit ;; esac
  "$@" >"$out" 2>"$out.err" &
  identify $!
  echo "$! ${since:-0} $1" >>"$dir/started"
  wait $!
  status=$?
  [ -e "$dir/late" ] && exit
  # On a full disk this write fails too, so lost output is never taken for an empty answer.
  echo >>"$out" && note end "$status" || exit
  return "$status"
}

# Leaves the last program's output out of the report.
discard() {
  note discard
}

# Asks what still runs, and whatever it has started, to end. Those that cannot are found by the next poll.
stop_programs() {
  : >"$dir/late"
  awk "$descendants_awk" "$dir/started" /proc/[0-9]*/stat >"$dir/running"
  while read -r pid start program; do
    echo "$pid $start $program" >>"$dir/started"
    kill -s TERM "$pid"
  done <"$dir/running"
}

# guard SECONDS HUNDREDTHS JOB... runs the jobs for at most that long, then reports what they found.
guard() {
  clock
  find_stuck
  seconds=$1 deadline=$((now + $2)) step=0 late=
  shift 2
  dir=$(mktemp -d "${TMPDIR:-/tmp}/gpudrift.$deadline.XXXXXXXX" || mktemp -d "/dev/shm/gpudrift.$deadline.XXXXXXXX") || {
    echo "@gpudrift failed unwritten"
    return
  }
  printf '%s\n' "$root" >"$dir/root"
  sleep "$seconds" >/dev/null &
  timer=$!
  (
    exec >/dev/null
    for job; do { "$job"; note done; } & done
    wait
    # Later, the timer's pid may be another process's.
    clock
    [ "$now" -lt "$deadline" ] && kill -s KILL "$timer"
  ) &
  wait "$timer" && late=yes && stop_programs
  dir=$dir late=$late root=$root namespace=$namespace xmlstarlet=$xmlstarlet awk "$report_awk" "$@" ||
    echo "@gpudrift failed cut-off"
  if [ -n "$late" ]; then
    rm -f "$dir"/*.*
    : >"$dir/sent"
  else
    rm -rf "$dir"
  fi
}
