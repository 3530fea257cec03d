#!/bin/sh
# Stops the worker $WEIR_WORKER, and succeeds too if it was never started or is gone already.
set -eu
dir="${WORKERS:?set WORKERS to a folder for the workers}/${WEIR_WORKER:?}"
pid=$(cat "$dir/pid" 2>/dev/null) || pid=

# The number may belong to another process by now.
running() { [ -n "$pid" ] && ps -ww -o args= -p "$pid" | grep -qF -- "--data $dir "; }

# The worker is out of the site by now, and holds nothing.
while running; do
	kill -s KILL "$pid" || ! running
	sleep 0.1
done
rm -rf "$dir"
