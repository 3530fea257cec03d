#!/bin/sh
# Starts the worker $WEIR_WORKER in the background. weir node finds its token in $WEIR_JOIN.
set -eu
dir="${WORKERS:?set WORKERS to a folder for the workers}/$WEIR_WORKER"
mkdir -p "$dir"
"${WEIR:-weir}" node --data "$dir" --cpu "$WEIR_CPU" --memory "$WEIR_MEMORY" \
	--listen 127.0.0.1:0 --api 127.0.0.1:0 >"$dir/log" 2>&1 &
echo $! >"$dir/pid"
