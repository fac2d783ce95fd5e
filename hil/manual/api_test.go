package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"thingward/hil/rig"
)

// inAPISource gives each match of a pattern's group in the source of the HTTP interface.
// The console's paths, which are no stable API, are in another folder.
func inAPISource(t *testing.T, pattern string) (found []string) {
	for _, files := range []string{"daemon/*.go", "daemon/api/*.go"} {
		paths, err := filepath.Glob(filepath.Join(rig.Root(), files))
		rig.Must(t, err)
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
			source, err := os.ReadFile(path)
			rig.Must(t, err)
			for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(source, -1) {
				found = append(found, string(match[1]))
			}
		}
	}
	if len(found) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return found
}

var (
	pathVariable = regexp.MustCompile(`\{[^}]*\}`)
	// request matches a span that is a method, a path, the end of a path, or both of the first two.
	request = regexp.MustCompile(`^(GET|POST|PUT|DELETE)? ?(…?/[^?]*)?(?:\?.*)?$`)
)

// A line of prose documents each of its paths with each of its methods.
func (p passage) documents(route string) bool {
	method, path, _ := strings.Cut(route, " ")
	var hasMethod, hasPath bool
	for _, span := range p.spans() {
		if match := request.FindStringSubmatch(pathVariable.ReplaceAllString(span.text, "{}")); match != nil {
			ending, isEnding := strings.CutPrefix(match[2], "…")
			hasMethod = hasMethod || match[1] == method
			hasPath = hasPath || match[2] == path || isEnding && strings.HasSuffix(path, ending)
		}
	}
	return hasMethod && hasPath
}

func TestTheHTTPReferenceHasEveryRouteAndNoOther(t *testing.T) {
	t.Parallel()
	var prose []passage
	for _, p := range manual(t) {
		prose = append(prose, p.prose...)
	}
	routes := inAPISource(t, `"((?:GET|POST|PUT|DELETE) /[^" ]*)"`)
	for i, route := range routes {
		routes[i] = pathVariable.ReplaceAllString(route, "{}")
		if !slices.ContainsFunc(prose, func(line passage) bool { return line.documents(routes[i]) }) {
			t.Errorf("no page names %s", route)
		}
	}
	for _, line := range prose {
		for _, span := range line.spans() {
			match := request.FindStringSubmatch(pathVariable.ReplaceAllString(span.text, "{}"))
			if match != nil && match[1] != "" && strings.HasPrefix(match[2], "/") && !slices.Contains(routes, match[1]+" "+match[2]) {
				t.Errorf("%s: the daemon does not serve %s", span, span.text)
			}
		}
	}
}

func TestTheHTTPReferenceHasEveryHeaderAndNoOther(t *testing.T) {
	t.Parallel()
	const header = `Thingward-[A-Z][\w-]*`
	headers, documented := inAPISource(t, `"(`+header+`)"`), wordsInCode(readPages(t, "docs/api.md"), regexp.MustCompile(header))
	for _, name := range headers {
		if !documented[name] && name != "Thingward-Console" {
			t.Errorf("docs/api.md lacks the header %s", name)
		}
	}
	for name := range documented {
		if !slices.Contains(headers, name) {
			t.Errorf("docs/api.md names the header %s, which the daemon does not know", name)
		}
	}
}
