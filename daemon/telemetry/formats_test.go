package telemetry

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	collector "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"thingward/safety"
	"thingward/wot"
)

const validParent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

func TestOnlyAValidTraceparentBecomesANote(t *testing.T) {
	for header, valid := range map[string]bool{
		validParent: true, "01" + validParent[2:] + "-more": true,
		"": false, validParent + "-more": false, "ff" + validParent[2:]: false, strings.ToUpper(validParent): false, validParent[:54]: false,
		"00-00000000000000000000000000000000-00f067aa0ba902b7-01": false, "00-4bf92f3577b34da6a3ce929d0e0e4736-0000000000000000-01": false,
	} {
		if note := Note(header); (note != "") != valid {
			t.Errorf("%q gives %q", header, note)
		}
	}
}

func FuzzANoteGivesBackItsParent(f *testing.F) {
	f.Add(validParent)
	f.Fuzz(func(t *testing.T, header string) {
		want, valid := parseTraceparent(header)
		if got, noted := parseTraceparent(strings.TrimPrefix(Note(header), notePrefix)); noted != valid || valid && got != want {
			t.Errorf("%q gives %v, and its note %v", header, want, got)
		}
	})
}

func TestSettingsFollowTheStandardVariables(t *testing.T) {
	const base = "OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 "
	for variables, want := range map[string]string{
		"":   "off",
		base: "http://localhost:4318/v1/traces",
		base + "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=https://localhost/in": "https://localhost/in",
		base + "OTEL_SDK_DISABLED=TRUE":                                  "off",
		base + "OTEL_TRACES_EXPORTER=none":                               "off",
		base + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc":                        "only http/protobuf",
		base + "OTEL_EXPORTER_OTLP_HEADERS=hunter2":                      "HEADERS must be key=value",
		base + "OTEL_BSP_SCHEDULE_DELAY=0":                               "positive number",
		"OTEL_EXPORTER_OTLP_ENDPOINT=hunter2:4318":                       "must be an http",
	} {
		env, _ := pairs("", strings.ReplaceAll(variables, " ", ","))
		got := "off"
		if settings, err := ReadSettings(func(name string) string { return env[name] }, "1"); err != nil {
			got = err.Error()
		} else if settings != nil {
			got = settings.endpoint
		}
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %q", variables, got, want)
		}
	}
}

func TestSeriesAreBoundedAndALinkThatIsDownIsKept(t *testing.T) {
	status := Status{Links: []wot.Link{{Address: "0", Up: true}}}
	for i := range mostSeries + 4 {
		status.Links = append(status.Links, wot.Link{Address: fmt.Sprint(i), Up: true})
	}
	status.Links = append(status.Links, wot.Link{Address: "a\"b\\c\nd\xff"})
	text := string((&Telemetry{counts: newCounts()}).Metrics(status))
	if n := strings.Count(text, "\nthingward_link_up{"); n != mostSeries {
		t.Errorf("there are %d series", n)
	}
	for _, line := range []string{`thingward_link_up{address="a\"b\\c\nd` + "\ufffd" + `"} 0`, "thingward_telemetry_series_omitted 5"} {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("there is no line %s", line)
		}
	}
}

func TestReadingThatIsNotLiveIsKeptPastTheLimit(t *testing.T) {
	var status Status
	for i := range mostSeries + 1 {
		status.Readings = append(status.Readings, safety.ReadingStatus{Name: fmt.Sprint(i), Reading: safety.Reading{Live: i < mostSeries, Valid: true}})
	}
	if want := fmt.Sprintf(`thingward_reading_live{property="%d"} 0`, mostSeries); !strings.Contains(string((&Telemetry{counts: newCounts()}).Metrics(status)), want) {
		t.Errorf("there is no line %s", want)
	}
}

type handlerTransport struct{ http.HandlerFunc }

func (h handlerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	h.ServeHTTP(recorder, r)
	return recorder.Result(), nil
}

func TestExporterBacksOffHeedsRetryAfterAndCountsRejectedSpans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		partial, err := proto.Marshal(&collector.ExportTraceServiceResponse{PartialSuccess: &collector.ExportTracePartialSuccess{RejectedSpans: 2, ErrorMessage: "too old"}})
		if err != nil {
			t.Fatal(err)
		}
		var tries []time.Time
		e := newExporter(&Settings{endpoint: "http://localhost", delay: time.Second}, slog.New(slog.DiscardHandler))
		e.client.Transport = handlerTransport{func(w http.ResponseWriter, _ *http.Request) {
			switch tries = append(tries, time.Now()); len(tries) {
			case 1:
				w.Header().Set("Retry-After", "120")
				w.WriteHeader(http.StatusTooManyRequests)
			case 2, 3, 4:
				w.WriteHeader(http.StatusServiceUnavailable)
			default:
				_, _ = w.Write(partial)
			}
		}}
		for range 3 {
			e.add(&span{})
		}
		time.Sleep(time.Hour)
		e.close()
		if len(tries) != 5 || tries[1].Sub(tries[0]) != 2*time.Minute || tries[4].Sub(tries[3]) < 4*time.Second || e.dropped.Load() != 2 {
			t.Errorf("it tried at %v, and counts %d spans as dropped", tries, e.dropped.Load())
		}
	})
}
