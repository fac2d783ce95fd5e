package expr

import (
	"slices"
	"strings"
)

// syntaxHint is for those who write Python or SQL.
func syntaxHint(source string) string {
	for word := range strings.FieldsSeq(strings.ToLower(source)) {
		if slices.Contains([]string{"and", "or", "not", "="}, word) {
			return "; the operators are &&, ||, ! and =="
		}
	}
	return ""
}

// objectHint is for those who take a whole message for its value.
func objectHint(problem string, names []string) string {
	for _, name := range names {
		if strings.Contains(problem, "object "+name+",") || strings.Contains(problem, "object "+name+")") {
			return "; name one of its members, as in " + name + ".NAME"
		}
	}
	return ""
}
