//go:build hil

package manual

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"thingward/hil/rig"
)

// pageVariable names the page that this process is to run, in namespaces of its own.
const pageVariable = "THINGWARD_TEST_PAGE"

// Each page has a network with only loopback, since samples name real hosts and fixed
// ports, and processes that all end with its test.
func TestEveryShellSampleRuns(t *testing.T) {
	if name := os.Getenv(pageVariable); name != "" {
		runPage(t, readPage(t, name))
		return
	}
	binary, err := rig.Binary()
	rig.Must(t, err)
	for _, p := range allPages(t) {
		if len(slices.DeleteFunc(p.commands(), isExcused)) == 0 {
			continue
		}
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			const setup = `PATH=$PATH:/usr/sbin:/sbin; ip link set lo up multicast on; ip route add 224.0.0.0/4 dev lo; exec "$@"`
			args := []string{"--net", "--pid", "--mount-proc", "--kill-child", "sh", "-ec", setup, "sh", os.Args[0], "-test.v", "-test.run=^TestEveryShellSampleRuns$"}
			if os.Geteuid() != 0 {
				args = slices.Insert(args, 0, "--map-root-user")
			}
			inside := exec.Command("unshare", args...)
			inside.Env = append(os.Environ(), pageVariable+"="+p.name, "THINGWARD_BINARY="+binary)
			inside.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
			switch output, err := inside.CombinedOutput(); {
			case err != nil:
				t.Fatalf("%v\n%s", err, output)
			case strings.Contains(string(output), "--- SKIP"):
				t.Skipf("%s", output)
			}
		})
	}
}

func runPage(t *testing.T, p page) {
	s := newShell(t, p)
	if prepare := scenes[p.name]; prepare != nil {
		prepare(s)
	}
	for _, c := range slices.DeleteFunc(p.commands(), isExcused) {
		s.follow(c)
	}
	for begin := range s.cues {
		if !s.cued[begin] {
			t.Errorf("%s has no command %q for its scene's cue", p.name, begin)
		}
	}
}

// A shell is a reader's terminal, open on one page.
type shell struct {
	*rig.Site
	t    *testing.T
	page page
	// cues are keyed by how their command begins.
	cues map[string]cue
	cued map[string]bool
	// varies gives a pattern for each text of the page that differs from run to run, and
	// actual what has been found or chosen for such a text.
	varies, actual map[string]string

	bash     *rig.Process
	keyboard io.Writer
	// work holds each command, its input and its output, by number.
	work  string
	count int
}

// A cue is what a reader knows about a command from the prose around it.
type cue struct {
	// before and after are scripts that must succeed.
	before, after string
	// until is what a command that does not end prints once it is ready.
	until string
	// stays leaves it running, as in another terminal. Otherwise the reader interrupts it.
	stays bool
	code  int
}

// programs are all that a sample finds on its path, so that a new sudo or apt fails unrun.
var programs = strings.Fields("cat cp grep head mkdir sleep tail")

const prelude = `set -m
sudo() { if [ "$1" = thingward ]; then "$@"; else echo "no test runs sudo $1"; return 127; fi; }
await() { for ((tries = 0; tries < 600; tries++)); do eval "$1" && return; sleep 0.1; done; return 1; }
printed() { grep -q "$1" "$WORK"/*.out; }
`

func newShell(t *testing.T, p page) *shell {
	s := &shell{Site: rig.NewSite(t, nil), t: t, page: p, work: t.TempDir(), cued: map[string]bool{}, actual: map[string]string{}}
	binary, err := rig.Binary()
	rig.Must(t, err)
	rig.Must(t, os.Symlink(binary, filepath.Join(s.work, "thingward")))
	s.need("manual", programs...)
	rig.Must(t, os.WriteFile(filepath.Join(s.work, ".curlrc"), []byte("no-progress-meter\n"), 0o600)) // As at a terminal.
	if folder, isExample := strings.CutPrefix(filepath.Dir(p.name), "examples/"); isExample {
		s.copy("examples")
		s.Folder = s.Path(folder)
	}
	bash := exec.Command("bash", "--norc")
	bash.Dir, bash.Env = s.Folder, append([]string{"PATH=" + s.work, "WORK=" + s.work, "HOME=" + s.work}, s.Env...)
	s.keyboard, err = bash.StdinPipe()
	rig.Must(t, err)
	s.bash = rig.Start(t, bash)
	s.script(prelude)
	return s
}

// need puts programs on the path. The script in .ci/install provides them.
func (s *shell) need(script string, names ...string) {
	for _, name := range names {
		rig.Must(s.t, os.Symlink(rig.Need(s.t, name, script), filepath.Join(s.work, name)))
	}
}

// copy fills the site from a folder of the source tree.
func (s *shell) copy(folder string) {
	rig.Must(s.t, os.CopyFS(s.Folder, os.DirFS(filepath.Join(rig.Root(), folder))))
}

// The ways to type a command. One that is detached makes a file when it ends.
const (
	attached = `. "$file.sh" <"$file.in" &>>"$file.out";`
	detached = `(trap : TERM; . "$file.sh" <"$file.in" &>>"$file.out"; : >"$file.ended") &`
)

// enter types a command, waits for the prompt, and returns its exit code and what
// gives its output so far.
func (s *shell) enter(command string, input []string, way string) (code int, output func() string) {
	s.count++
	file := filepath.Join(s.work, strconv.Itoa(s.count))
	for suffix, content := range map[string]string{".sh": command + "\n", ".in": strings.Join(append(input, ""), "\n"), ".out": ""} {
		rig.Must(s.t, os.WriteFile(file+suffix, []byte(content), 0o600))
	}
	fmt.Fprintf(s.keyboard, "file='%s'; %s echo \"command %d: $?.\"\n", file, way, s.count)
	output = func() string {
		content, _ := os.ReadFile(file + ".out") // We made it.
		return string(content)
	}
	s.t.Cleanup(func() {
		if s.t.Failed() && command != prelude {
			s.t.Logf("$ %s\n%s", command, output())
		}
	})
	code, _ = strconv.Atoi(s.bash.Await(s.t, regexp.MustCompile(fmt.Sprintf(`command %d: (\d+)\.`, s.count)))[1]) // It is digits.
	return code, output
}

// script runs something of the scene's own.
func (s *shell) script(text string) {
	s.t.Helper()
	if text == "" {
		return
	}
	if code, _ := s.enter(text, nil, attached); code != 0 {
		s.t.Fatalf("%s: its scene's %q exited with %d", s.page.name, text, code)
	}
}

var (
	// A comment that begins with an outcome says what the command prints.
	outcomeComment = regexp.MustCompile(` # (refused|confirmed)\b`)
	startsDaemon   = regexp.MustCompile(`\bthingward (serve|gateway)\b`)
)

func (s *shell) cueFor(c typed) (found cue) {
	for begin, known := range s.cues {
		if strings.HasPrefix(c.text, begin) {
			found, s.cued[begin] = known, true
		}
	}
	if startsDaemon.MatchString(c.text) {
		found.until = cmp.Or(found.until, "msg=serving")
	}
	if match := outcomeComment.FindStringSubmatch(c.text); match != nil && match[1] == "refused" {
		found.code = 3
	}
	return found
}

// follow runs one of the page's commands, and holds it to what the page says.
func (s *shell) follow(c typed) {
	cue, command := s.cueFor(c), c.text
	s.script(cue.before)
	for written, actual := range s.actual {
		command = strings.ReplaceAll(command, written, actual)
	}
	way := attached
	if cue.until != "" && !strings.HasSuffix(command, "&") {
		way = detached
	}
	code, output := s.enter(command, c.input, way)
	if code == 127 {
		s.t.Fatalf("%s: a program is missing: give it to the page in scenes, or list the command in unrun", c)
	} else if code != cue.code {
		s.t.Fatalf("%s: it exited with %d, want %d; if it needs files or a daemon, give the page one of the scenes", c, code, cue.code)
	}
	rig.Eventually(s.t, fmt.Sprintf("%s to print %q", c, cue.until), func() bool {
		_, err := os.Stat(filepath.Join(s.work, fmt.Sprint(s.count, ".ended")))
		ready := strings.Contains(output(), cue.until)
		if err == nil && !ready {
			s.t.Fatalf("%s: it ended without printing %q", c, cue.until)
		}
		return ready
	})
	if match := outcomeComment.FindStringSubmatch(c.text); match != nil {
		rig.Contains(s.t, output(), match[1])
	}
	s.compare(c, output())
	if s.script(cue.after); way == detached && !cue.stays {
		s.script("kill -- -$! && wait $!")
	}
}

// compare finds the lines that the page shows, whole and together. An ellipsis stands for any text.
func (s *shell) compare(c typed, output string) {
	if len(c.shown) == 0 {
		return
	}
	pattern, groups := regexp.QuoteMeta(strings.Join(c.shown, "\n")), map[string]string{}
	for written, varying := range s.varies {
		name := fmt.Sprint("g", len(groups))
		groups[name], pattern = written, strings.ReplaceAll(pattern, regexp.QuoteMeta(written), "(?P<"+name+">"+varying+")")
	}
	shown := regexp.MustCompile(`(?m)^(?:\w+> )*` + strings.ReplaceAll(pattern, "…", ".+") + "$")
	match := shown.FindStringSubmatch(output)
	if match == nil {
		s.t.Fatalf("%s: the page shows\n%s\nand it printed\n%s", c, strings.Join(c.shown, "\n"), output)
	}
	for name, written := range groups {
		if i := shown.SubexpIndex(name); i >= 0 {
			s.actual[written] = match[i]
		}
	}
}
