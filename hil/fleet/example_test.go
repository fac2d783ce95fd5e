//go:build hil

package fleet

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"thingward/hil/rig"
)

func TestExampleFleetStartsWithOneCommandAndDoesWhatItsREADMESays(t *testing.T) {
	t.Parallel()
	rig.Need(t, "mosquitto", "mqtt")
	readme, err := os.ReadFile(filepath.Join(rig.Root(), "examples", "fleet", "README.md"))
	rig.Must(t, err)
	thingward := rig.NewSite(t, nil).Command()
	run := exec.Command(filepath.Join(rig.Root(), "examples", "fleet", "run.sh"), "bash", "-c", `grep '^thingward ' <<<"$0" | bash`, string(readme))
	path := t.TempDir()
	rig.Must(t, os.Symlink(thingward.Path, filepath.Join(path, "thingward")))
	run.Env = thingward.Env
	run.Env = append(run.Env, "PATH="+path+":"+os.Getenv("PATH"))
	output, err := run.CombinedOutput()
	rig.Contains(t, string(output), "confirmed", "at the gateway: ml: 400", "its hold ended", "stopped the gateway of pump", "resumed the gateway of pump")
	rig.Must(t, err)
}

func TestHostIsCheckedAndTestedOnItsGatewaysFilesWithNoBroker(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, nil)
	rig.Must(t, os.CopyFS(site.Folder, os.DirFS(filepath.Join(rig.Root(), "examples", "fleet"))))
	site.Edit("host/thingward.json", "127.0.0.1:18830", "127.0.0.1:1")
	if problems := site.Expect(1, "check", "host/thingward.json"); strings.Count(problems, "\n") != 1 || !strings.Contains(problems, "--gateway FILE") {
		t.Fatal(problems)
	}
	site.Expect(0, "check", "host/thingward.json", "--gateway", "thingward.json")
	_, stderr, _ := site.Run("test", "host/thingward.json")
	rig.Contains(t, stderr, "a scenario touches no network")
	rig.Contains(t, site.Expect(0, "test", "host/thingward.json", "--gateway", "thingward.json"), "1 passed")
}
