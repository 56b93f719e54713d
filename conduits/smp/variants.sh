# shellcheck shell=bash disable=SC2154 # the runner sets $crowd
# How amxtests run on smp. docs/testing.md describes this file.

variant default --ranks "1 2 3 $crowd" --refusals
variant reference --ranks "2 $crowd" --env PLENUM_REFERENCE=1
# Beyond 16 ranks, senders share rings.
variant many --ranks 19 --scale 10
variant fork --ranks 3 --launcher fork --only 'testharness testgetput testoutput'
variant hydra --ranks 4 --launcher hydra --only 'testharness testgetput testoutput'
variant hydra-port --ranks 4 --launcher hydra-port --only 'testharness testgetput testoutput'
variant mpirun --ranks 4 --launcher mpirun --only 'testharness testgetput testoutput testrma'
