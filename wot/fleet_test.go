package wot_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"thingward/wot"
	"thingward/wot/jsonc"
)

// forbidLookups fails the test if a name server is asked anything.
func forbidLookups(t *testing.T) {
	original := net.DefaultResolver
	t.Cleanup(func() { net.DefaultResolver = original })
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		t.Error("a name was looked up")
		return nil, errors.ErrUnsupported
	}}
}

func deviceTD(id string) string {
	return tdWith(`"id": "` + id + `", "properties": {"on": {"type": "boolean", "forms": [{"href": "on"}]}}`)
}

func folderWith(t testing.TB, files map[string]string) string {
	t.Helper()
	folder := t.TempDir()
	for name, text := range files {
		path := filepath.Join(folder, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

// fleetFrom loads the entries of a "fleet" list, and gives the Things' names.
func fleetFrom(t testing.TB, entries string, options wot.FleetOptions) (fleet *wot.Fleet, names, problems string) {
	t.Helper()
	var sources []wot.Source
	if _, problems := jsonc.Decode("thingward.json", []byte("["+entries+"]"), &sources); problems != nil {
		return nil, "", problems.Error()
	}
	fleet, found := wot.LoadFleet(t.Context(), sources, options)
	for _, thing := range fleet.Things {
		names += thing.Name + " "
	}
	return fleet, strings.TrimSpace(names), found.Error()
}

func TestAFolderGivesOnlyItsTDs(t *testing.T) {
	folder := folderWith(t, map[string]string{
		"things/b.td.json": deviceTD(""), "things/x.jsonld": "\uFEFF// saved on Windows\r\n" + deviceTD("urn:x:a"),
		"things/.b.json": "x", "things/.#b.json": "x", "things/#b.json#": "x", "things/b.json~": "x", "things/b.json.bak": "x",
		"things/README.md": "x", "things/old.json/c.json": deviceTD("urn:x:c"), "one.json": deviceTD("urn:x:a"),
	})
	fleet, names, problems := fleetFrom(t, `"things", {"source": "one.json", "name": "z", "base": "coap://h/", "tls": {"ca": "ca.pem"}}`,
		wot.FleetOptions{Folder: folder})
	if names != "a b z" || problems != "" {
		t.Fatalf("got %q, %s", names, problems)
	}
	if z := fleet.Things[2]; z.Access.TLS.CA != filepath.Join(folder, "ca.pem") || z.Properties[0].Forms[0].Href != "coap://h/on" {
		t.Errorf("got %+v at %s", z.Access, z.Properties[0].Forms[0].Href)
	}
}

func TestMistakesInAFleetAreExplained(t *testing.T) {
	folder := folderWith(t, map[string]string{
		"arms/1.json": deviceTD("urn:dev:ur5e:1"), "arms/2.json": deviceTD("urn:dev:ur5e:2"), "huge.json": deviceTD("x") + strings.Repeat(" ", 4<<20),
	})
	for entry, want := range map[string]string{
		`"arms"`:                                `the name "ur5e" is already taken by ` + filepath.Join(folder, "arms/1.json"),
		`"absent.json"`:                         "thingward.json:1:2: cannot read a TD",
		`"huge.json"`:                           "4 MiB",
		`""`:                                    "cannot be empty",
		`7`:                                     "must be a string",
		`"bus"`:                                 "no fleet bus",
		`"coap://127.0.0.1/td"`:                 "http or https",
		`"http://u:hunter2@127.0.0.1/td"`:       "holds a login",
		`{"source": "arms", "name": "a"}`:       "one Thing",
		`{"source": "arms/1.json", "nme": "a"}`: `did you mean "name"`,
		`{"source": "arms/1.json", "name": "thingward"}`:                         "reserved",
		`{"source": "arms/1.json", "name": "a__b"}`:                              "cannot name a Thing",
		`{"source": "arms/1.json", "base": "robot:80"}`:                          "whole URL",
		`{"source": "arms/1.json", "credentials": {"password_env": "hunter2!"}}`: "password_env must name",
	} {
		if _, _, problems := fleetFrom(t, entry, wot.FleetOptions{Folder: folder}); !strings.Contains(problems, want) || strings.Contains(problems, "hunter2") {
			t.Errorf("%s: got %q, want %q", entry, problems, want)
		}
	}
}

func TestAReloadParsesOnlyWhatChanged(t *testing.T) {
	files := map[string]string{"a.json": deviceTD("a"), "b.json": deviceTD("b"), "c.json": deviceTD("c")}
	options := wot.FleetOptions{ReadFile: func(path string) ([]byte, error) { return []byte(files[path]), nil }}
	first, _, _ := fleetFrom(t, `"a.json", "b.json", "c.json"`, options)
	files["b.json"] = strings.Replace(files["b.json"], "boolean", "integer", 1)
	options.Previous = first
	second, _, _ := fleetFrom(t, `"a.json", "b.json", {"source": "c.json", "credentials": {"user": "u"}}`, options)
	if got := second.Things; got[0] != first.Things[0] || got[1].Properties[0].Data.Type != "integer" || got[2].Access.Credentials.User != "u" {
		t.Errorf("got %+v", got)
	}
}

func TestAFetchedTDResolvesAgainstItsURL(t *testing.T) {
	t.Setenv("LAMP_TOKEN", "t0ken")
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer t0ken":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/lamp":
			http.Redirect(w, r, "/lamp/", http.StatusFound)
		default:
			fmt.Fprint(w, deviceTD(""))
		}
	}))
	defer server.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	options := wot.FleetOptions{Folder: folderWith(t, map[string]string{"ca.pem": string(ca)})}
	entry := `{"source": "` + server.URL + `/lamp", "tls": {"ca": "ca.pem"}, "credentials": {"token_env": "LAMP_TOKEN"}}`
	fleet, names, problems := fleetFrom(t, entry, options)
	if names != "lamp" || fleet.Things[0].Properties[0].Forms[0].Href != server.URL+"/lamp/on" {
		t.Fatalf("got %q, %s", names, problems)
	}
}

func TestDirectoriesAreReadPageByPageOnOneHost(t *testing.T) {
	var strayed atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Add(1) }))
	defer elsewhere.Close()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.RequestURI() {
		case "/things":
			w.Header().Add("Link", `</things>; rel="canonical"; etag="1", </things?offset=1>; rel="next"`)
			fmt.Fprintf(w, "[%s]", deviceTD("urn:x:a"))
		case "/things?offset=1":
			fmt.Fprintf(w, `{"@type": "ThingCollection", "members": [%s], "next": "?offset=2"}`, deviceTD("urn:x:b"))
		case "/things?offset=2":
			fmt.Fprintf(w, "[%s]", deviceTD(""))
		case "/circle/things":
			fmt.Fprint(w, `{"members": [], "next": "things"}`)
		case "/link/things":
			fmt.Fprintf(w, `{"members": [], "next": %q}`, elsewhere.URL)
		case "/page/things":
			fmt.Fprint(w, "<html>")
		case "/redirect":
			http.Redirect(w, r, elsewhere.URL, http.StatusFound)
		case "/huge":
			fmt.Fprint(w, strings.Repeat(" ", 5<<20))
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	for entry, want := range map[string]string{
		"tdd:URL": "T a b", "tdd:URL/things": "T a b", "tdd:URL/circle": "circle", "tdd:URL/link": "not followed", "tdd:URL/page": "no list",
		"URL/redirect": "not followed", "URL/huge": "too large", "URL/absent?key=hunter2": "404",
	} {
		_, names, problems := fleetFrom(t, `"`+strings.Replace(entry, "URL", server.URL, 1)+`"`, wot.FleetOptions{})
		if got := names + problems; !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %q", entry, got, want)
		}
	}
	if strayed.Load() != 0 {
		t.Error("another host was asked")
	}

	// What was fetched can be stored, and serves once the directory is gone.
	var stored []byte
	options := wot.FleetOptions{Fetch: func(ctx context.Context, source wot.Source) (wot.Document, error) {
		document, err := wot.Fetch(ctx, source)
		if err != nil {
			err = json.Unmarshal(stored, &document)
			return document, err
		}
		stored, err = json.Marshal(document)
		return document, err
	}}
	for range 2 {
		if _, names, problems := fleetFrom(t, `"tdd:`+server.URL+`"`, options); names != "T a b" {
			t.Errorf("got %q, %s", names, problems)
		}
		server.Close()
	}
}

func BenchmarkLoadFleet(b *testing.B) {
	files := map[string]string{}
	for i := range wot.MaxThings {
		files[fmt.Sprintf("%d.json", i)] = strings.Replace(valveTD, "valve:1", fmt.Sprint("valve-", i), 1)
	}
	options := wot.FleetOptions{Folder: folderWith(b, files)}
	for _, name := range []string{"first", "unchanged"} {
		var fleet *wot.Fleet
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if fleet, _ = wot.LoadFleet(b.Context(), []wot.Source{{Source: "."}}, options); len(fleet.Things) != wot.MaxThings {
					b.Fatalf("%d Things loaded", len(fleet.Things))
				}
			}
		})
		options.Previous = fleet
	}
}

func TestAParserGivesWhatParsingEachAloneWould(t *testing.T) {
	var parser wot.Parser
	tell := func(thing *wot.Thing, problems jsonc.Problems) string {
		if thing == nil {
			return problems.Error()
		}
		var told strings.Builder
		for a := range thing.Affordances() {
			fmt.Fprintln(&told, a.Place, a.Forms[0].Place, behaviour(a, 2), string(a.Excerpt()), a.Data.JSON(), a.Arguments.JSON())
		}
		return told.String()
	}
	check := func(file string, td []byte) {
		for _, text := range []string{string(td), "\n" + string(td)} { // The second finds all its parts known, on other lines.
			got, want := tell(parser.Parse(file, []byte(text), wot.ThingOptions{})), tell(wot.ParseThing(file, []byte(text), wot.ThingOptions{}))
			if got != want {
				t.Errorf("%s gives\n%s\nand alone\n%s", file, got, want)
			}
		}
	}
	for _, edit := range [][2]string{{"", ""}, {`"maximum": 3`, `"maximum": "3"`}, {`"maxLength": 9`, `"maxLength": 1e999`}, {`"note"`, `"description"`}} {
		check("valve.json", []byte(strings.Replace(valveTD, edit[0], edit[1], 1)))
	}
	for _, file := range corpusFiles(t, "td/*/*.json") {
		check(file, fileBytes(t, file))
	}
}

func TestThingsOfOneMakeShareTheirSchemas(t *testing.T) {
	var parser wot.Parser
	first, _ := parser.Parse("a.json", []byte(valveTD), wot.ThingOptions{})
	second, _ := parser.Parse("b.json", []byte(strings.Replace(valveTD, "http://a/", "http://b/", 1)), wot.ThingOptions{})
	if a, b := first.Actions[0], second.Actions[0]; a.Arguments != b.Arguments || a.Forms[0].Href == b.Forms[0].Href {
		t.Errorf("the schemas are %p and %p, and the hrefs %s and %s", a.Arguments, b.Arguments, a.Forms[0].Href, b.Forms[0].Href)
	}
}
