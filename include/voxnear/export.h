#pragma once

/// Marks a symbol that libvoxnear exports. Everything else is hidden.
#define VOXNEAR_API __attribute__((visibility("default")))
