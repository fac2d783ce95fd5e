// Package expr compiles CEL expressions against the schemas of their variables.
//
// JSON has one kind of number, so here every number is a double: 1 and 1.0 mix
// freely, and 7/2 is 3.5. A variable whose name is no identifier is written
// prop("front-door__locked"), and such a member args["max-speed"].
package expr

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"

	"thingward/wot"
	"thingward/wot/jsonc"
)

const (
	maxLength = 4096
	// maxCost is about one unit for each operation. It allows a few tests on each
	// of ten thousand list items.
	maxCost = 200_000
)

// A Scope says which variables exist.
type Scope struct {
	// Schema reports whether name exists. A nil schema allows any value.
	Schema func(name string) (schema *wot.Schema, exists bool)
	// Names lists the variables, for suggestions.
	Names iter.Seq[string]
}

// A Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	// Names lists the variables that it reads, in the order of Eval's values.
	Names   []string
	program cel.Program
}

var baseEnv = sync.OnceValues(func() (*cel.Env, error) {
	one, two := []*cel.Type{cel.DoubleType}, []*cel.Type{cel.DoubleType, cel.DoubleType}
	unary := func(name string, f func(float64) float64) cel.EnvOption {
		return cel.Function(name, cel.Overload(name+"_double", one, cel.DoubleType,
			cel.UnaryBinding(func(x ref.Val) ref.Val { return types.Double(f(float64(x.(types.Double)))) })))
	}
	binary := func(name string, f func(x, y float64) float64) cel.EnvOption {
		return cel.Function(name, cel.Overload(name+"_double", two, cel.DoubleType,
			cel.BinaryBinding(func(x, y ref.Val) ref.Val {
				return types.Double(f(float64(x.(types.Double)), float64(y.(types.Double))))
			})))
	}
	same := cel.TypeParamType("T")
	refuseNaN := cel.Function(notNaN, cel.Overload(notNaN, []*cel.Type{same}, same, cel.UnaryBinding(func(x ref.Val) ref.Val {
		if number, ok := x.(types.Double); ok && math.IsNaN(float64(number)) {
			return types.NewErr("NaN cannot be compared")
		}
		return x
	})))
	return cel.NewEnv(refuseNaN, cel.ParserExpressionSizeLimit(maxLength), cel.ParserRecursionLimit(wot.MaxNesting),
		unary("abs", math.Abs), unary("sqrt", math.Sqrt), unary("round", math.Round),
		binary("min", math.Min), binary("max", math.Max), binary(remainder, math.Mod))
})

// Condition compiles an expression that must give true or false.
func Condition(source string, scope Scope) (*Program, error) { return compile(source, scope, true) }

// Value compiles an expression that may give any value.
func Value(source string, scope Scope) (*Program, error) { return compile(source, scope, false) }

func compile(source string, scope Scope, boolean bool) (*Program, error) {
	env, err := baseEnv()
	if err != nil {
		return nil, err
	}
	parsed, issues := env.Parse(source)
	if issues.Err() != nil {
		return nil, fmt.Errorf("%w%s", describe(issues), syntaxHint(source))
	}
	found := rewrite(parsed.NativeRep())

	p := &Program{}
	provider := &schemaTypes{Provider: env.CELTypeProvider(), objects: map[string]*wot.Schema{}}
	options := []cel.EnvOption{cel.CustomTypeProvider(provider)}
	for _, name := range found.names {
		if schema, exists := scope.Schema(name); exists {
			p.Names = append(p.Names, name)
			options = append(options, cel.Variable(name, provider.typeOf(name, schema)))
		} else if _, isType := provider.FindIdent(name); !isType && !found.bound[name] {
			return nil, fmt.Errorf("there is no property %q%s", name, unknownNameHint(name, source, scope))
		}
	}
	if env, err = env.Extend(options...); err != nil {
		return nil, err
	}
	checked, issues := env.Check(parsed)
	if issues.Err() != nil {
		return nil, fmt.Errorf("%w%s", describe(issues), objectHint(describe(issues).Error(), p.Names))
	}
	if t := checked.OutputType(); boolean && t.Kind() != types.BoolKind && t.Kind() != types.DynKind {
		return nil, fmt.Errorf("it gives a %s, not true or false", t)
	}
	programOptions := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	if found.costly { // Counting is slow, and without loops the length limit is a bound.
		programOptions = append(programOptions, cel.CostLimit(maxCost))
	}
	p.program, err = env.Program(checked, programOptions...)
	return p, err
}

func unknownNameHint(name, source string, scope Scope) string {
	for known := range scope.Names {
		if known != name && strings.Contains(known, name) && strings.Contains(source, known) {
			return fmt.Sprintf("; write prop(%q) for a name that is no identifier", known)
		}
	}
	hint := jsonc.Suggest(name, scope.Names)
	if _, isRule := scope.Schema("data"); isRule && hint == "" && !strings.Contains(name, wot.Separator) {
		return "; a rule's message is called data"
	}
	return hint
}

func describe(issues *cel.Issues) error {
	first := issues.Errors()[0]
	return fmt.Errorf("%s (at character %d)", first.Message, first.Location.Column()+1)
}

// Holds evaluates a condition.
func (p *Program) Holds(values []any) (bool, error) {
	out, _, err := p.program.Eval(&activation{p.Names, values})
	if err != nil {
		return false, err
	}
	holds, ok := out.(types.Bool)
	if !ok {
		return false, fmt.Errorf("it gave a %s, not true or false", out.Type().TypeName())
	}
	return bool(holds), nil
}

// Eval evaluates an expression to a value as package wot defines them.
func (p *Program) Eval(values []any) (any, error) {
	out, _, err := p.program.Eval(&activation{p.Names, values})
	if err != nil {
		return nil, err
	}
	return toValue(out)
}

func toValue(val ref.Val) (any, error) {
	switch v := val.(type) {
	case types.Null:
		return nil, nil
	case types.Bool, types.String, types.Int, types.Uint:
		return v.Value(), nil
	case types.Double:
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return nil, errors.New("it gave no finite number")
		}
		return float64(v), nil
	case traits.Lister:
		list := []any{}
		for items := v.Iterator(); items.HasNext() == types.True; {
			item, err := toValue(items.Next())
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		return list, nil
	case traits.Mapper:
		object := map[string]any{}
		for keys := v.Iterator(); keys.HasNext() == types.True; {
			key := keys.Next()
			member, err := toValue(v.Get(key))
			if err != nil {
				return nil, err
			}
			object[fmt.Sprint(key.Value())] = member
		}
		return object, nil
	}
	return nil, fmt.Errorf("it gave a %s, which JSON lacks", val.Type().TypeName())
}

type activation struct {
	names  []string
	values []any
}

func (a *activation) ResolveName(name string) (any, bool) {
	if i := slices.Index(a.names, name); i >= 0 {
		return a.values[i], true
	}
	return nil, false
}

func (*activation) Parent() interpreter.Activation { return nil }
