//go:build hil

package manual

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"thingward/hil/rig"
	"thingward/hil/teams"
	"thingward/ros2"
	"thingward/ros2/msg"
	"thingward/ros2/rtps"
)

// demoReady is in the last of what the demo prints by itself.
const demoReady = "ends the demo"

// scenes set up what a page's prose tells its reader to have. A page with none begins in
// an empty folder, and an example's in a copy of its own.
var scenes = map[string]func(*shell){
	"README.md": func(s *shell) {
		s.actual["go run ./cmd/thingward"] = "thingward" // The rig has built that package.
		s.cues = map[string]cue{"go run ./cmd/thingward demo": {until: demoReady}}
	},

	"docs/agents.md": func(s *shell) {
		s.onStage(`"agents": ["agents"], "allow": {"alice": ["keeper"]}`)
		s.Write("agents/keeper.json", s.sample(`"name": "keeper"`))
		s.Edit("agents/keeper.json", "ollama_chat/qwen3:4b", "scripted/replies.json")
		s.Write("replies.json", `[{"calls": [{"name": "door__lock"}]}, {"text": "The door is locked."}]`)
	},

	"docs/api.md": func(s *shell) {
		s.need("manual", "curl")
		s.script("thingward init")
		s.Serve()
		s.cues = map[string]cue{
			`curl -H "Authorization: Bearer $TOKEN" http`: {after: `printed '"title":"Fan"'`},
			`curl -H "Authorization: Bearer $TOKEN" -H`:   {after: `thingward log | grep 'its hold ended'`},
		}
	},

	"docs/approvals.md": func(s *shell) {
		s.onStage(`"clients": [{"name": "assistant", "may": ["door__unlock"]}], "safety": ["safety.json", "safety"]`)
		s.Write("safety/questions.json", s.sample(`"approve"`))
		s.Write("safety/stations.json", s.sample(`"stations"`))
		s.Serve()
		s.script(`thingward call --as assistant door__unlock '{"seconds": 5}' & await 'thingward approve --as alice | grep -q Unlock'`)
		s.varies = map[string]string{"3f9c2a": `\w{6}`}
		s.cues = map[string]cue{"thingward approve --as alice yes": {after: "wait $!"}}
	},

	"docs/coming-from.md": func(s *shell) {
		preset, err := os.ReadFile(teams.Preset(s.t, "debates"))
		rig.Must(s.t, err)
		s.Write("debates.yaml", string(preset))
		s.script("export " + teams.StartModel(s.t, func() {}))
		s.cues = map[string]cue{"thingward runs": {after: `printed '"agent_id"'`}}
	},

	"docs/console.md": func(s *shell) {
		s.onStage(`"people": [{"name": "alice"}]`)
		s.Serve()
	},

	"docs/demo.md": func(s *shell) {
		_, s.actual["http://127.0.0.1:8080/v1"], _ = strings.Cut(teams.StartModel(s.t, func() {}), "=")
		s.cues = map[string]cue{"thingward demo": {until: demoReady}, "OPENAI_API_BASE": {until: "a matter of taste"}}
	},

	"docs/first-gateway.md": func(s *shell) {
		s.need("mqtt", "mosquitto_pub", "mosquitto_sub")
		s.need("coap", "coap-server-notls", "coap-client-notls")
		const air = `mosquitto_pub -p 18830 -t house/air -m '{"temperature": `
		s.cues = map[string]cue{
			"/usr/sbin/mosquitto": {until: " running"},
			air + "3":             {before: `await "printed 'lamp/set false'" && sleep 0.5`, after: `await "printed 'heater/set true'" && ! printed 'heater/set false'`},
			air + "9":             {after: `await "printed 'heater/set false'"`},
			"mosquitto_pub -p 18830 -t house/knob": {
				before: `await 'thingward status | grep -q "asks about"' && sleep 0.5 && ! thingward log | grep 'intent.*house__water'`, after: "wait $!",
			},
		}
	},

	"docs/fleet.md": func(s *shell) {
		s.Write("acl", "")
		broker := rig.StartMosquitto(s.t, rig.MosquittoLogins(s.t, "cell:cell-secret", "assistant:assistant-secret"), "acl_file "+s.Path("acl"))
		for name, text := range map[string]string{"gateway.json": `"guard"`, "thingward.json": `"logins"`} {
			s.Write(name, strings.ReplaceAll(s.sample(text), "mqtts://broker.example", broker.URL))
		}
		s.addArm("arm")
		s.Write("safety.json", `{"rate": {"arm__move": {"calls": 5, "per": 1}}}`) // The host has it beside it, unlisted.
		s.script("export CELL_PASSWORD=cell-secret ASSISTANT_PASSWORD=assistant-secret")
		s.cues = map[string]cue{
			"thingward token":   {after: `export ASSISTANT_TOKEN=$(grep -h '^ey' "$WORK"/*.out)`},
			"thingward gateway": {until: "on the bus", stays: true, before: fmt.Sprint("cat policy/acl >acl && kill -HUP ", broker.Cmd.Process.Pid)},
			"thingward serve":   {after: `thingward call --as assistant arm__move '{"x": 0.2}'`},
		}
	},

	"docs/isolation.md": func(s *shell) {
		s.need("manual", "curl")
		s.onStage(`"clients": [{"name": "picker", "may": ["arm__move"]}]`)
		s.addArm("arm")
		s.Serve()
		s.script("export THINGWARD_CLIENT=picker THINGWARD_SOCKET=$PWD/state/socket THINGWARD_TOKEN=$(thingward token picker)")
		s.cues = map[string]cue{"curl --unix-socket": {after: `printed '"title":"arm"'`}}
	},

	"docs/monitoring.md": func(s *shell) { s.script("thingward init") },

	"docs/operate.md": func(s *shell) {
		s.Expect(0, "init")
		s.Serve()
		s.cues = map[string]cue{"sudo thingward log -f": {
			before: `await '! thingward call --as assistant fan__run 1 &>"$WORK/call" && printed "refused (input)"' &`, until: "refused (input)",
		}}
	},

	"docs/ros2-types.md": func(s *shell) {
		s.startBase(0)
		s.cues = map[string]cue{"thingward discover ros2 site": {after: "grep rover__cmd_vel site/safety/rover.json && thingward check site/thingward.json"}}
	},

	"docs/rules.md": func(s *shell) { s.copy("examples/greenhouse") },

	"docs/spaces.md": func(s *shell) {
		s.need("manual", "curl")
		s.onStage(`"people": [{"name": "alice", "may": ["*"]}], ` + s.sample(`"spaces"`) + ", " + s.sample(`"offers"`))
		s.addArm("left-arm")
		s.addArm("right-arm")
		const token = "CAMERA_TOKEN=a-token-of-some-length"
		s.Env = append(s.Env, token)
		s.Serve()
		s.script(token)
		s.varies = map[string]string{"K7Q…": `[^"]+`, "2030-01-01T12:00:30Z": `[^"]+`}
		s.cues = map[string]cue{
			"curl -N": {until: `Z"}`, stays: true, before: `{ await 'thingward call --as assistant camera__count "{\"of\": \"bolts\"}"' >"$WORK/count" & } && counting=$!`},
			"curl -H": {after: `wait $counting && grep -x 12 "$WORK/count"`},
		}
	},

	"docs/teams.md": func(s *shell) {
		s.onStage(`"agents": ["agents"]`)
		s.Write("agents/inspection.json", s.sample(`"team"`))
	},

	"docs/testing.md": func(s *shell) {
		s.startBase(42)
		s.onStage(`"safety": "safety.json", "clients": [{"name": "assistant", "may": ["rover__drive", "base__drive"]}]`)
		s.Write("scenarios/gate.json", s.sample(`"steps"`))
		s.Edit("things/base.json", `"href": "drive"`, `"href": "ros2:///cmd_vel?type=geometry_msgs/msg/Twist"`)
		s.Write("scenarios/gazebo.json", `{"real": ["base"], "steps": [{"call": "base__drive", "as": "assistant", "args": {"linear": {"x": 0}}, "expect": "sent"}]}`)
	},

	"examples/debate/README.md": func(s *shell) {
		for _, model := range []string{"ollama_chat/qwen3:4b", "ollama_chat/qwen3:8b"} {
			s.Edit("thingward.json", model, "openai/local")
		}
		s.script("export " + teams.StartModel(s.t, func() {}))
		s.cues = map[string]cue{"thingward runs export": {after: "grep 'falling over' first.jsonl"}}
	},

	"examples/external-agent/README.md": func(s *shell) {
		// What is on the path may be a script that needs the rest of the path.
		python, err := exec.Command(rig.Need(s.t, "python3", "lint"), "-c", "import sys; print(sys.executable, end='')").Output()
		rig.Must(s.t, err)
		rig.Must(s.t, os.Symlink(string(python), filepath.Join(s.work, "python3")))
		s.script("cd ../quickstart")
		s.cues = map[string]cue{"THINGWARD_TOKEN": {code: 1, after: "printed 'gave up after 5 pours'"}}
	},

	"examples/inspection/README.md": func(s *shell) {
		cell := filepath.Join(s.t.TempDir(), "cell")
		s.actual["/tmp/cell"] = cell
		s.script(fmt.Sprintf(`thingward demo %s & await 'printed %q'`, cell, demoReady))
		s.cues = map[string]cue{"thingward run": {before: "await 'thingward things " + cell + "/thingward.json | grep -q inspection__'"}}
	},
}

// onStage fills the site with the cast, under a configuration with these further keys.
func (s *shell) onStage(keys string) {
	for name, content := range stage() {
		if name != "safety.json" || strings.Contains(keys, name) {
			s.Write(name, content)
		}
	}
	s.Write("thingward.json", `{"fleet": "things", `+keys+"}")
}

func (s *shell) addArm(name string) {
	s.Write("things/"+name+".json", rig.TD(name, "local://"+name+"/", `"properties": `+affordances(map[string]string{"x": number}, `"readOnly": true, %s`)+
		`, "actions": `+affordances(map[string]string{"move": object("x", number)}, `"input": {%s}`)))
}

// sample returns the page's first JSON sample that holds a text.
func (s *shell) sample(text string) string {
	samples := s.page.samples()
	i := slices.IndexFunc(samples, func(sample passage) bool { return strings.Contains(sample.text, text) })
	if i < 0 {
		s.t.Fatalf("%s has no sample with %s", s.page.name, text)
	}
	return samples[i].text
}

// startBase runs a ROS 2 node that takes velocities.
func (s *shell) startBase(domain int) {
	transport, err := rtps.ListenUDP(rtps.UDPConfig{Domain: domain})
	rig.Must(s.t, err)
	node, err := ros2.NewNodeOn(transport, "base")
	rig.Must(s.t, err)
	s.t.Cleanup(func() { _ = node.Close() })
	twist, err := msg.NewRegistry().Message("geometry_msgs/msg/Twist")
	rig.Must(s.t, err)
	_, err = node.SubscribeQoS("/cmd_vel", twist, ros2.QoS{})
	rig.Must(s.t, err)
}
