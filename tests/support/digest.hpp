// Shows that a change leaves every result's bits as they were. If MATLOOM_DIGESTS names a file,
// each test adds a line to it: its name, and a hash of all the results that it computed.
#pragma once

namespace matloom::test {

/// Writes the current test's line, and starts a new digest.
void finish_digest();

}  // namespace matloom::test
