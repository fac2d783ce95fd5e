#!/bin/bash
# Installs Cyclone DDS and Fast DDS with compilers for our peers, tshark, and nft to lose packets.
# The rclpy nodes come from rclpy.sh.
# shellcheck source=.ci/common.sh
source "$(dirname "$0")/../common.sh"

debian cyclonedds-dev cyclonedds-tools libfastrtps-dev tshark libc6-dev nftables iproute2
use_gcc
