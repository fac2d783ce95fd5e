package daemon

import (
	"encoding/json"
	"os"
	"time"

	"thingward/approvals"
	"thingward/daemon/config"
	"thingward/safety"
	"thingward/wot"
)

// Version names this release. The Debian package takes its version from here.
func Version() string { return "0.1.0" }

// Status is the value of thingward__status.
type Status struct {
	Version   string    `json:"version"`
	PID       int       `json:"pid"`
	Started   time.Time `json:"started"`
	Simulated bool      `json:"simulated"`
	// Transient marks a daemon that lasts only as long as one command.
	Transient bool         `json:"transient"`
	URL       string       `json:"url,omitempty"`
	State     string       `json:"state"`
	Config    ConfigStatus `json:"config"`
	// TokenFault says why no issued token is accepted.
	TokenFault string           `json:"token_fault,omitempty"`
	Links      []wot.Link       `json:"links"`
	Approvals  approvals.Status `json:"approvals"`
	Rules      []RuleStatus     `json:"rules"`
	safety.Status
}

// ConfigStatus says which configuration is in force.
type ConfigStatus struct {
	Path   string          `json:"path"`
	Digest string          `json:"digest"`
	Since  time.Time       `json:"since"`
	Things int             `json:"things"`
	Advice config.Problems `json:"advice,omitempty"`
	// MoreAdvice counts the pieces past the first [mostAdvice].
	MoreAdvice int        `json:"more_advice,omitempty"`
	Rejected   *Rejection `json:"rejected,omitempty"`
}

// mostAdvice keeps a large fleet's status, which is read often, small.
const mostAdvice = 50

// Status describes the daemon. It needs no grant.
func (d *Daemon) Status() Status {
	state := d.state.Load()
	advice := state.loaded.Advice()
	shown := min(len(advice), mostAdvice)
	status := Status{
		Version: Version(), PID: os.Getpid(), Started: d.started, Simulated: d.options.Simulate, Transient: d.options.Transient,
		URL: d.url, State: d.home.Folder(), Links: d.links(), Status: d.kernel.Status(), Approvals: d.desk.Status(),
		Rules: d.rules.Status(),
		Config: ConfigStatus{
			Path: d.home.Config, Digest: state.loaded.Digest, Since: state.since,
			Things: len(state.loaded.Things), Advice: advice[:shown], MoreAdvice: len(advice) - shown, Rejected: state.rejected,
		},
	}
	if err := d.identities.Fault(); err != nil {
		status.TokenFault = err.Error()
	}
	// One sensor's NaN must not make the whole status unwritable.
	encode := func(value *any) { *value = json.RawMessage(wot.AppendJSON(nil, *value)) }
	for i := range status.Readings {
		encode(&status.Readings[i].Value)
	}
	for i := range status.Tasks {
		encode(&status.Tasks[i].Progress)
	}
	return status
}
