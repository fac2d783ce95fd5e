package daemon_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"thingward/daemon"
	"thingward/daemon/client"
	"thingward/daemon/daemontest"
	"thingward/drivers/sim"
	"thingward/hil/rig"
	"thingward/safety"
	"thingward/wot"
)

func limitOf(volume int) string {
	return strings.Replace(daemontest.Limits, "5", strconv.Itoa(volume), 1)
}

func (r running) awaitLimit(volume int) {
	r.t.Helper()
	rig.Eventually(r.t, "the new limit", func() bool {
		return strings.Contains(r.do(agent, "GET /things/rover", "").body, `"maximum":`+strconv.Itoa(volume)+",")
	})
}

func (r running) awaitRejection(text string) {
	r.t.Helper()
	rig.Eventually(r.t, "a rejection with "+text, func() bool {
		rejected := r.Status().Config.Rejected
		return rejected != nil && strings.Contains(rejected.Problems.Error(), text)
	})
}

func TestGuarantee10EditsComeIntoForceAndCountersCarryOver(t *testing.T) {
	site := daemontest.NewSite(t)
	site.Write("safety/rate.json", `{"rate": {"rover__beep": {"calls": 1, "per": 3600}}}`)
	r := start(t, site, daemon.Options{})
	before := r.Status().Config.Digest
	r.do(agent, beep, `{"volume":4}`).is(t, 200)
	r.Write("safety/limits.json", limitOf(2))
	r.awaitLimit(2)
	r.do(agent, beep, `{"volume":4}`).is(t, 422)
	if got := r.do(agent, beep, `{"volume":1}`).is(t, 429); got.header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	rig.Eventually(t, "a new digest", func() bool { return r.Status().Config.Digest != before })
	r.Edit("things/rover.json", `"minimum": 0}`, `"minimum": 0, "maximum": 1}`)
	r.awaitLimit(1)
}

func TestGuarantee10HalfWrittenFileLeavesTheOldPolicy(t *testing.T) {
	r := serve(t)
	for _, half := range []string{"", limitOf(20)[:30]} {
		r.Write("safety/limits.json", half)
		r.awaitRejection("limits.json")
		r.do(agent, beep, `{"volume":6}`).is(t, 422)
		r.Write("safety/limits.json", daemontest.Limits)
		rig.Eventually(t, "the rejection to clear", func() bool { return r.Status().Config.Rejected == nil })
	}
	r.Expect()
	r.Write("safety/limits.json", limitOf(20))
	r.awaitLimit(20)
	r.do(agent, beep, `{"volume":6}`).is(t, 200)
}

func TestVanishedSafetyFileWaitsForADeliberateReload(t *testing.T) {
	r := serve(t)
	r.Must(os.Remove(filepath.Join(r.Folder, "safety/limits.json")))
	r.awaitRejection("has gone")
	r.do(agent, beep, `{"volume":6}`).is(t, 422)
	r.Must(r.Reload())
	r.do(agent, beep, `{"volume":6}`).is(t, 200)
}

func TestChangeThatNeedsARestartRejectsTheWholeReload(t *testing.T) {
	r := serve(t)
	r.Write("thingward.json", strings.NewReplacer(`"fleet"`, `"state": "elsewhere", "fleet"`, `"rover__beep", `, "").Replace(daemontest.Config))
	r.awaitRejection("needs a restart")
	r.do(agent, beep, `{"volume":1}`).is(t, 200)
}

func TestGuarantee10RemoteDescriptionsOutlastTheirHost(t *testing.T) {
	site := daemontest.NewSite(t)
	td, err := os.ReadFile(filepath.Join(site.Folder, "things/rover.json"))
	site.Must(err)
	site.Reply("GET /td", string(td))
	site.Edit("thingward.json", `"things"`, strconv.Quote(site.Device+"/td"))
	r := start(t, site, daemon.Options{})
	r.Answer("GET /td", http.NotFound)
	r.Write("safety/limits.json", limitOf(2))
	r.awaitLimit(2)
	r.Must(r.Close())
	r = start(t, site, daemon.Options{})
	r.do(agent, beep, `{"volume":1}`).is(t, 200)
	if advice := r.Status().Config.Advice.Error(); !strings.Contains(advice, "last copy") {
		t.Errorf("advice: %s", advice)
	}
}

func TestOneKernelToAStateFolderAndSimulationApart(t *testing.T) {
	r := serve(t)
	if _, err := daemon.Start(t.Context(), daemon.Options{Config: r.Path}); !errors.Is(err, daemon.ErrLocked) {
		t.Fatalf("a second daemon got %v", err)
	}
	r.do(agent, drive, `{"speed":1}`).is(t, 204)
	twin := start(t, r.Site, daemon.Options{Simulate: true})
	twin.do(agent, "POST /things/thingward/actions/stop", "").is(t, 200)
	r.Must(twin.Close())
	r.Expect(drove)
	if status := r.Status(); status.Latch.Set || len(status.Open) != 1 {
		t.Errorf("the simulation changed the real state: %+v", status)
	}
}

func TestGoCallerBringsItsOwnBindingsAndNoListeners(t *testing.T) {
	site, twins := daemontest.NewSite(t), sim.New()
	defer twins.Close()
	d, err := daemon.Start(t.Context(), daemon.Options{Config: site.Path, Bindings: func(string) wot.Binding { return twins }})
	site.Must(err)
	defer d.Close()
	result := d.Kernel().Call(t.Context(), safety.Call{Caller: "agent", Target: "rover__beep", Args: []byte(`{"volume":1}`)})
	if !result.Outcome.Done() || len(twins.Twin("rover").Received()) != 1 || d.URL()+d.Socket() != "" {
		t.Errorf("got %+v, listening at %q", result, d.URL()+d.Socket())
	}
	site.Expect()
}

func TestSocketKnowsTheOwnerAtAnyPathLength(t *testing.T) {
	site := daemontest.NewSite(t)
	r := start(t, site, daemon.Options{State: filepath.Join(site.Folder, strings.Repeat("long", 40))})
	call := client.Call{Target: "rover__beep", Args: []byte(`{"volume":1}`)}
	detail := func(as string) string {
		return (&client.Client{Socket: r.Socket(), As: as}).Call(t.Context(), call).Detail
	}
	if got := detail(""); !strings.Contains(got, safety.Owner) || len(r.Socket()) < 160 {
		t.Errorf("the owner got %q at %s", got, r.Socket())
	}
	if got := detail("agnet"); !strings.Contains(got, `did you mean "agent"`) {
		t.Errorf("a mistyped name got %q", got)
	}
	r.Edit("thingward.json", `"name": "alice",`, `"name": "alice", "user": "`+strconv.Itoa(os.Geteuid())+`",`)
	r.Must(r.Reload())
	if got := detail(""); !strings.Contains(got, "alice") {
		t.Errorf("alice's user got %q", got)
	}
	r.Expect()
	detail("agent")
	r.Expect(`POST /beep {"volume":1}`)
}

func TestTLSServesTheConfiguredCertificate(t *testing.T) {
	donor := httptest.NewUnstartedServer(nil)
	donor.EnableHTTP2 = true
	donor.StartTLS()
	defer donor.Close()
	site := daemontest.NewSite(t)
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	site.Must(err)
	site.Write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	site.Write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
	site.Edit("thingward.json", `"fleet"`, `"listen_tls": {"cert": "cert.pem", "key": "key.pem"}, "fleet"`)
	r := start(t, site, daemon.Options{})
	request, _ := http.NewRequest(http.MethodPost, r.URL()+"/things/rover/actions/beep", strings.NewReader(`{"volume":1}`))
	request.Header.Set("Authorization", "Bearer "+agent)
	response, err := donor.Client().Do(request)
	site.Must(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || response.TLS.Version < tls.VersionTLS12 {
		t.Errorf("got %s", response.Status)
	}
}

func TestStatusHasOnlyTheFirstAdviceAndCountsTheRest(t *testing.T) {
	site := daemontest.NewSite(t)
	before := start(t, site, daemon.Options{})
	advice := len(before.Status().Config.Advice)
	site.Must(before.Close())
	for i := range 60 {
		site.Edit("thingward.json", `"clients": [`, fmt.Sprintf(`"clients": [{"name": "c%d", "token_env": "NOT_SET"},`, i))
	}
	if got := start(t, site, daemon.Options{}).Status().Config; len(got.Advice) != 50 || got.MoreAdvice != advice+10 {
		t.Errorf("it has %d pieces, and %d more", len(got.Advice), got.MoreAdvice)
	}
}
