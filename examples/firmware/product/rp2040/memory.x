/* The firmware has the first MiB of flash. main.rs says what is in the second. */
MEMORY
{
  BOOT2 : ORIGIN = 0x10000000, LENGTH = 0x100
  FLASH : ORIGIN = 0x10000100, LENGTH = 1M - 0x100
  RAM : ORIGIN = 0x20000000, LENGTH = 264K
}
