package script

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"syscall"
	"time"

	starjson "go.starlark.net/lib/json"
	starmath "go.starlark.net/lib/math"
	"go.starlark.net/starlark"
)

const (
	processName = "thingward-script"
	mathModule  = "math"
	maxError    = 1000
)

// init turns any program that can run scripts into a script's process, when it is
// started under that name. So tests and embedders need no hook in their main.
func init() {
	if len(os.Args) != 1 || os.Args[0] != processName {
		return
	}
	p := &process{in: json.NewDecoder(os.Stdin), out: json.NewEncoder(os.Stdout)}
	var last report
	if err := p.run(); err != nil {
		last.Error = fmt.Sprintf("%.*s", maxError, err)
	}
	_ = p.tell(last) // The parent takes silence for a failure.
	os.Exit(0)
}

type process struct {
	in      *json.Decoder
	out     *json.Encoder
	printed strings.Builder
	// written counts all that was printed.
	written int
}

func (p *process) tell(r report) error {
	r.Printed = p.printed.String()
	p.printed.Reset()
	return p.out.Encode(r)
}

func (p *process) run() (err error) {
	if err := confine(); err != nil {
		return fmt.Errorf("scripts cannot be held to their limits here: %w", err)
	}
	var program Program
	if err := p.in.Decode(&program); err != nil {
		return err
	}
	thread := &starlark.Thread{Print: p.print}
	thread.SetMaxExecutionSteps(MaxSteps)
	names := starlark.StringDict{mathModule: starmath.Module}
	for name, value := range program.Globals {
		if names[name], err = decode(thread, value); err != nil {
			return err
		}
	}
	for _, name := range program.Functions {
		names[name] = starlark.NewBuiltin(name, p.call)
	}
	_, err = starlark.ExecFileOptions(dialect, thread, program.Name, program.Source, names)
	if failure, ok := errors.AsType[*starlark.EvalError](err); ok {
		for i := range failure.CallStack {
			if at := failure.CallStack.At(i).Pos; at.Line > 0 {
				return fmt.Errorf("%s: %s", at, failure.Msg)
			}
		}
	}
	return err
}

func (p *process) print(_ *starlark.Thread, text string) {
	if room := MaxOutput - p.written; room > len(text) {
		p.printed.WriteString(text + "\n")
		p.written += len(text) + 1
	} else if room >= 0 {
		p.printed.WriteString(text[:room] + "… (the rest is left out)\n")
		p.written = MaxOutput + 1
	}
}

func (p *process) call(thread *starlark.Thread, function *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	named := starlark.NewDict(len(kwargs))
	for _, pair := range kwargs {
		if _, twice, _ := named.Get(pair[0]); twice {
			return nil, fmt.Errorf("%s got %s twice", function.Name(), pair[0])
		}
		_ = named.SetKey(pair[0], pair[1]) // Its keys are strings.
	}
	encoded := make([]json.RawMessage, len(args)+1)
	for i, arg := range append(starlark.Tuple{named}, args...) {
		text, err := starlark.Call(thread, starjson.Module.Members["encode"], starlark.Tuple{arg}, nil)
		if err != nil {
			return nil, err
		}
		encoded[i] = json.RawMessage(text.(starlark.String))
	}
	if err := p.tell(report{Call: &Call{Function: function.Name(), Named: encoded[0], Positional: encoded[1:]}}); err != nil {
		return nil, err
	}
	var result json.RawMessage
	if err := p.in.Decode(&result); err != nil {
		return nil, err
	}
	return decode(thread, result)
}

func decode(thread *starlark.Thread, value json.RawMessage) (starlark.Value, error) {
	return starlark.Call(thread, starjson.Module.Members["decode"], starlark.Tuple{starlark.String(value)}, nil)
}

// confine sets the limits, before any of the script is read.
func confine() error {
	// Go takes address space 64 MiB at a time, and twice that while it aligns it.
	const (
		headroom = MaxMemory + 128<<20
		// niceness gives it a tenth of the daemon's share. With less, a busy machine
		// would stall a workflow between starting a motion and ending it.
		niceness = 10
	)
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var pages uint64
	if _, err := fmt.Sscan(string(statm), &pages); err != nil {
		return err
	}
	for resource, most := range map[int]uint64{
		syscall.RLIMIT_AS: pages*uint64(os.Getpagesize()) + headroom, syscall.RLIMIT_CPU: MaxSeconds, syscall.RLIMIT_CORE: 0,
	} {
		if err := syscall.Setrlimit(resource, &syscall.Rlimit{Cur: most, Max: most}); err != nil {
			return err
		}
	}
	// The limits hold without these, which only put the daemon first.
	_ = syscall.Setpriority(syscall.PRIO_PROCESS, 0, niceness)
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	debug.SetMaxStack(MaxMemory / 4)
	debug.SetMemoryLimit(MaxMemory / 2)
	go watchMemory()
	return nil
}

// watchMemory ends the process at its stated size. The limit on address space
// is coarser, and catches what grows faster than this looks.
func watchMemory() {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for range time.Tick(20 * time.Millisecond) {
		if metrics.Read(heap); heap[0].Value.Uint64() > MaxMemory {
			os.Exit(1)
		}
	}
}
