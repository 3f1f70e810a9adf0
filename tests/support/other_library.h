#pragma once

namespace tilewright::test {

// Leaves the calling thread's AMX tiles in another shape, as a library such as oneDNN does.
// Only for a level with tiles.
void reconfigure_tiles();

}  // namespace tilewright::test
