// Package e2e tests the built binary against programs that we did not write, and
// judges it by what the devices received. Its tests need the build tag hil.
//
// A driver joins the conformance suite with a row in drivers (machines_test.go),
// and a front end with a row in frontEnds (frontends_test.go). A row names the tests'
// needs that it cannot meet, and why.
package e2e
