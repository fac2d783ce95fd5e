package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"thingward/hil/rig"
)

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	heading     = regexp.MustCompile(`^#+ +(.*)`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// anchors names the headings as GitHub does.
func (p page) anchors() map[string]bool {
	anchors := map[string]bool{}
	for _, line := range p.prose {
		match := heading.FindStringSubmatch(link.ReplaceAllString(line.text, ""))
		if match == nil {
			continue
		}
		first := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		anchor := first
		for n := 1; anchors[anchor]; n++ {
			anchor = fmt.Sprint(first, "-", n)
		}
		anchors[anchor] = true
	}
	return anchors
}

func exists(name string) bool {
	_, err := os.Stat(filepath.Join(rig.Root(), name))
	return err == nil
}

func TestEveryLinkAndAnchorResolves(t *testing.T) {
	t.Parallel()
	for _, p := range allPages(t) {
		for _, line := range p.prose {
			for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line.text, ""), -1) {
				path, anchor, hasAnchor := strings.Cut(match[1], "#")
				name := p.name
				if path != "" {
					name = filepath.Join(filepath.Dir(p.name), path)
				}
				switch {
				case strings.Contains(path, ":"): // A test goes to no other host.
				case !exists(name):
					t.Errorf("%s: there is no %s", line, name)
				case hasAnchor && !readPage(t, name).anchors()[anchor]:
					t.Errorf("%s: %s has no heading #%s", line, name, anchor)
				}
			}
		}
	}
}

func TestEveryPathInTheSourceTreeExists(t *testing.T) {
	t.Parallel()
	path := regexp.MustCompile(`(?:^|\s)(?:\./)?((?:\.ci|agents/model|daemon|docs|drivers|examples|hil|packaging|systemd|wot)/[a-z][\w./-]*)(?:\s|$)`)
	for _, p := range allPages(t) {
		for _, code := range p.code() {
			for _, match := range path.FindAllStringSubmatch(code.text, -1) {
				if name := strings.TrimSuffix(match[1], "/..."); !exists(name) {
					t.Errorf("%s: there is no %s", code, name)
				}
			}
		}
	}
}

// Reading the source also makes go test run these tests again when the command has changed.
func TestEveryPageThatTheSourceNamesExists(t *testing.T) {
	t.Parallel()
	named, tree := regexp.MustCompile(`docs/[\w-]+\.md`), os.DirFS(rig.Root())
	rig.Must(t, fs.WalkDir(tree, ".", func(name string, _ fs.DirEntry, err error) error {
		if name == ".git" {
			return fs.SkipDir
		} else if err != nil || filepath.Ext(name) != ".go" {
			return err
		}
		source, err := fs.ReadFile(tree, name)
		for _, page := range named.FindAll(source, -1) {
			if !exists(string(page)) {
				t.Errorf("%s: there is no %s", name, page)
			}
		}
		return err
	}))
}

func TestTheReadmeLeadsToEveryPage(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile(filepath.Join(rig.Root(), "README.md"))
	rig.Must(t, err)
	for _, p := range readPages(t, "docs/*.md") {
		if !strings.Contains(string(readme), "]("+p.name+")") {
			t.Errorf("README.md has no link to %s", p.name)
		}
	}
}
