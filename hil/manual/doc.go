// Package manual holds the tests that keep README.md and docs/ true to the product:
// links resolve, samples load, command lines exist, and nothing goes undocumented.
// Under the tag hil, the shell samples are also run.
package manual
