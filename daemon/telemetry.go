package daemon

import (
	"os"

	"thingward/daemon/api"
	"thingward/daemon/telemetry"
)

// startTelemetry leaves a scenario and a single command without it. Settings that are
// wrong cost the traces, and never the guard.
func (d *Daemon) startTelemetry() {
	if d.options.Rehearsal || d.options.Transient {
		return
	}
	var tracer *telemetry.Tracer
	if settings, err := telemetry.ReadSettings(os.Getenv, Version()); err != nil {
		d.log.Error("no traces are exported", "error", err)
	} else if settings != nil {
		tracer = telemetry.NewTracer(settings, telemetry.Sources{Kernel: d.kernel, Agents: d.drivers.agents, Trigger: d.triggerOf}, d.log)
		d.api.TraceNote, d.mcp.TraceNote = telemetry.Note, telemetry.Note
	}
	d.telemetry = telemetry.Start(d.kernel.Record(), tracer)
	if tracer != nil {
		d.rules.Trace(tracer.Firing)
	}
	d.api.Mount("GET /metrics", d.serveMetrics)
}

func (d *Daemon) triggerOf(rule string) string {
	if explained := d.state.Load().loaded.Rules.Explain(rule, RuleSample{}); explained != nil {
		return explained.Trigger
	}
	return ""
}

func (d *Daemon) serveMetrics(v *api.Visit) {
	if !v.Needs("status") {
		return
	}
	s := d.Status()
	status := telemetry.Status{Status: s.Status, Version: s.Version, Started: s.Started, Links: s.Links, Rules: s.Rules, ConfigRejected: s.Config.Rejected != nil}
	for _, waiting := range s.Approvals.Waiting {
		status.Questions += waiting
	}
	v.Writer.Header().Set("Content-Type", telemetry.MediaType)
	_, _ = v.Writer.Write(d.telemetry.Metrics(status)) // Only a client that left makes it fail.
}

func (d *Daemon) endTelemetry() {
	if d.telemetry != nil {
		d.telemetry.Close()
	}
}
