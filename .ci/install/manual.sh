#!/bin/bash
# Installs the client that the manual's HTTP samples use.
# shellcheck source=.ci/common.sh
source "$(dirname "$0")/../common.sh"

debian curl
