#!/bin/sh
# Slurm runs this on each node after its task, also when it has killed that task.
case $VISINFER_NODE_FOLDER in /tmp/visinfer-*) rm -rf -- "$VISINFER_NODE_FOLDER" ;; esac
