package wot

import "thingward/wot/jsonc"

// maxSharedSchemas bounds the schemas that a Parser remembers.
const maxSharedSchemas = 1024

// A Parser reads many TDs. What they have in common is parsed, compiled and kept
// once. The zero value is ready, for one goroutine at a time.
type Parser struct {
	values jsonc.Sharer
	// schemas holds those that compiled, by their canonical JSON, and key is room for that.
	schemas map[string]*Schema
	key     []byte
}

// Parse gives what [ParseThing] would.
func (p *Parser) Parse(file string, data []byte, options ThingOptions) (*Thing, jsonc.Problems) {
	value, at, problems := p.values.Parse(file, data)
	if len(problems) > 0 {
		return nil, problems
	}
	return p.ThingOf(value, at, options)
}

// ThingOf gives what the function [ThingOf] would.
func (p *Parser) ThingOf(value any, at jsonc.Place, options ThingOptions) (*Thing, jsonc.Problems) {
	return readTD(p, value, at, options)
}

func (p *Parser) schema(n tdNode) (*Schema, jsonc.Problems) {
	p.key = AppendJSON(p.key[:0], n.value)
	if known := p.schemas[string(p.key)]; known != nil {
		return known, nil
	}
	schema, problems := DataSchema(n.value, n.at())
	if len(problems) == 0 { // A problem has a place, and so is found again for each.
		if p.schemas == nil || len(p.schemas) == maxSharedSchemas {
			p.schemas = map[string]*Schema{}
		}
		p.schemas[string(p.key)] = schema
	}
	return schema, problems
}

// ParseThing reads a TD of version 1.0 or 1.1, without using the network. It
// returns either a Thing or every problem that it found.
func ParseThing(file string, data []byte, options ThingOptions) (*Thing, jsonc.Problems) {
	value, at, problems := jsonc.Parse(file, data)
	if len(problems) > 0 {
		return nil, problems
	}
	return ThingOf(value, at, options)
}

// ThingOf is [ParseThing] for JSON that is parsed already. The Thing keeps parts of value.
func ThingOf(value any, at jsonc.Place, options ThingOptions) (*Thing, jsonc.Problems) {
	return new(Parser).ThingOf(value, at, options)
}
