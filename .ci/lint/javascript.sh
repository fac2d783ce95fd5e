#!/bin/bash
# Lints and type-checks the console's page and the rigs' peers.
# shellcheck source=.ci/common.sh
source "$(dirname "$0")/../common.sh"

use_node
PATH=$cache/node/node_modules/.bin:$PATH
# Both tools look for packages only in the folders above a file.
work=$(mktemp -d "$cache/node/lint.XXXXXX")
trap 'rm -rf "$work"' EXIT
(cd "$root" && git ls-files -z '*.js' '*.cjs' '*.ts' | xargs -0 cp --parents -t "$work")
cd "$work" || exit
ln -s "$cache/console/node_modules" node_modules
cat >eslint.config.cjs <<'END'
// tsc finds undefined names, and knows the globals.
module.exports = [require("@eslint/js").configs.recommended, { rules: { "no-undef": "off" } }];
END
eslint --max-warnings 0 daemon hil
check=(tsc --noEmit --checkJs --strict --skipLibCheck --target esnext)
"${check[@]}" --module esnext --moduleResolution bundler --lib esnext,dom daemon/console/page/*.{js,ts}
"${check[@]}" --module nodenext --types node hil/*/*/*.cjs
