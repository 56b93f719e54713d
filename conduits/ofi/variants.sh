# shellcheck shell=bash disable=SC2154 # the runner sets source_dir and build_dir
variant network --ranks 3 --env GASNET_SUPERNODE_MAXSIZE=1
