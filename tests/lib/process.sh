# shellcheck shell=bash
# Servers that outlive the group that started them, and their end.

# background COMMAND..: starts a process that tests/run stops when it ends. Its id is in $!.
background() {
  "$@" </dev/null &
  echo $! >>"$SCRATCH/background.pids"
}

is_running() { [[ $(ps -o state= -p "$1") == [^Z]* ]]; }

descendants() {
  local child
  for child in $(pgrep -P "$1"); do
    echo "$child"
    descendants "$child"
  done
}

# stop PID: asks a process to end, and kills it if it has not after ten seconds.
stop() {
  kill "$1" 2>/dev/null || return 0
  for _ in {1..100}; do
    is_running "$1" || return 0
    sleep 0.1
  done
  kill -KILL "$1" 2>/dev/null || true
}

# Stops a group that was interrupted, then the background processes.
stop_everything() {
  local pid
  touch "$SCRATCH/background.pids"
  for pid in $(descendants $$) $(tac "$SCRATCH/background.pids"); do stop "$pid"; done
}
