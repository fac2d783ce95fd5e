#!/bin/bash
# Installs node-wot, the MCP TypeScript SDK and its conformance suite, and the
# JavaScript linters, into <cache>/node.
# shellcheck source=.ci/common.sh
source "$(dirname "$0")/../common.sh"

use_node
once node with_npm \
	@node-wot/core@0.9.2 @node-wot/binding-http@0.9.2 @node-wot/binding-coap@0.9.2 @node-wot/binding-mqtt@0.9.2 \
	@modelcontextprotocol/sdk@1.32.3 @modelcontextprotocol/conformance@0.1.16 zod@4 \
	typescript@7 @types/node@26 eslint@10.17.0 @eslint/js@10
