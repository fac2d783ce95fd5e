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

// An excuse is for the commands of a page that begin with one of some texts.
type excuse struct {
	// page is empty for every page.
	page   string
	begins []string
	reason string
}

func lines(begins ...string) []string { return begins }

// unrun lists each shell sample that TestEveryShellSampleRuns leaves out, and says why.
var unrun = []excuse{
	{"", lines("go test ", "make ", ".ci/", "go run ./hil/bench"), "It tests or builds the project. TestDevelopersCommandsNameWhatExists checks it."},
	{"docs/first-robot.md", lines(""), "hil/appliance runs the whole page as it is, under systemd."},
	{"examples/fleet/README.md", lines("./run.sh", "thingward ", "exit"), "hil/fleet runs the script, and the page's commands inside it."},
	{"docs/install.md", lines("sudo apt install", "systemctl status", "sudo thingward doctor", "sudo usermod", "sudo install -D",
		"sudo systemctl edit", "sudo systemctl restart", "sudo systemctl stop", "sudo systemctl enable", "sudo systemctl start"),
		"It needs the package and systemd. hil/appliance takes the same steps, with commands of its own."},
	{"docs/operate.md", lines("journalctl ", "sudo apt install"), "It needs the package and systemd. hil/appliance reads the journal and upgrades, with commands of its own."},
	{"docs/operate.md", lines("sudo systemctl stop", "sudo tar", "sudo systemctl start"), "It needs the package and systemd. No test makes this backup."},
	{"docs/isolation.md", lines("sudo tee", "echo MODEL_ADDRESS", "sudo systemctl", "journalctl ", `curl --unix-socket "$THINGWARD_MODEL_SOCKET"`),
		"It needs the units. hil/appliance isolates an agent and gives it a model's socket, with commands of its own."},
	{"docs/demo.md", lines("thingward demo --model ollama/", "thingward demo --model anthropic/"), "It needs a large model, or one in the cloud."},
	{"examples/web-tools/README.md", lines("export BRAVE_API_KEY", "thingward call "), "It needs the services and their keys. A test of the daemon calls these TDs at stand-ins."},
}

func (e excuse) covers(c typed, begin string) bool {
	return (e.page == "" || e.page == c.page) && strings.HasPrefix(c.text, begin)
}

func isExcused(c typed) bool {
	return slices.ContainsFunc(unrun, func(e excuse) bool {
		return slices.ContainsFunc(e.begins, func(begin string) bool { return e.covers(c, begin) })
	})
}

func allCommands(t *testing.T) (commands []typed) {
	for _, p := range allPages(t) {
		commands = append(commands, p.commands()...)
	}
	return commands
}

func TestNoExcuseOutlivesItsSample(t *testing.T) {
	t.Parallel()
	commands := allCommands(t)
	for _, e := range unrun {
		for _, begin := range e.begins {
			if !slices.ContainsFunc(commands, func(c typed) bool { return e.covers(c, begin) }) {
				t.Errorf("%s has no command %q, so drop it from those of which unrun says: %s", e.page, begin, e.reason)
			}
		}
	}
}

var (
	makeTarget = regexp.MustCompile(`^make (\w+)`)
	testFilter = regexp.MustCompile(`-(run|bench) '?(\w+)`)
	testFolder = regexp.MustCompile(` \./([\w/]+)`)
)

// A filter that matches no test passes, so the reader would not notice either.
func TestDevelopersCommandsNameWhatExists(t *testing.T) {
	t.Parallel()
	defines := func(files, pattern string) bool {
		paths, _ := filepath.Glob(filepath.Join(rig.Root(), files)) // The pattern is valid.
		return slices.ContainsFunc(paths, func(path string) bool {
			source, err := os.ReadFile(path)
			return err == nil && regexp.MustCompile("(?m)^"+pattern).Match(source)
		})
	}
	for _, p := range allPages(t) {
		for _, code := range p.code() {
			if match := makeTarget.FindStringSubmatch(code.text); match != nil && !defines("Makefile", match[1]+":") {
				t.Errorf("%s: the Makefile has no target %s", code, match[1])
			}
			folder := testFolder.FindStringSubmatch(code.text)
			if !strings.Contains(code.text, "go test ") || folder == nil {
				continue
			}
			for _, match := range testFilter.FindAllStringSubmatch(code.text, -1) {
				kind := map[string]string{"run": "Test", "bench": "Benchmark"}[match[1]]
				if !defines(folder[1]+"/*_test.go", "func "+kind+`\w*`+strings.TrimPrefix(match[2], kind)) {
					t.Errorf("%s: %s has no %s that matches %s", code, folder[1], kind, match[2])
				}
			}
		}
	}
}
