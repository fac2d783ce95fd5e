package daemon

import (
	"thingward/rules"
	"thingward/wot"
	"thingward/wot/jsonc"
)

// The types of rules, for commands.
type (
	// RuleStatus says what a rule has done.
	RuleStatus = rules.Status
	// RuleSample is what to try a rule on.
	RuleSample = rules.Sample
	// RuleExplanation says what a rule would make of a sample.
	RuleExplanation = rules.Explanation
)

// ParseJSON reads a value as strictly as the kernel does.
var ParseJSON = wot.ParseJSON

// Suggest gives "; did you mean …?" for a name that is close to a known one, or "".
var Suggest = jsonc.Suggest
