"""The services of OBD-II (SAE J1979), UDS (ISO 14229-1), KWP2000 (ISO 14230-3) and GMLAN."""

import numpy as np

SESSION_CONTROL, SECURITY_ACCESS, TESTER_PRESENT = 0x10, 0x27, 0x3E
READ_LOCAL_DATA, READ_DATA = 0x21, 0x22
ANSWER_BIT, REFUSAL = 0x40, 0x7F

# Each has its name, and what it does.
READS = {
    0x01: ("ShowCurrentData", "reads live data"),
    0x02: ("ShowFreezeFrame", "reads a freeze frame"),
    0x03: ("ShowStoredDTCs", "reads fault codes"),
    0x05: ("ShowOxygenSensorTests", "reads test results"),
    0x06: ("ShowMonitorTests", "reads test results"),
    0x07: ("ShowPendingDTCs", "reads fault codes"),
    0x09: ("ShowVehicleInformation", "reads identification"),
    0x0A: ("ShowPermanentDTCs", "reads fault codes"),
    0x12: ("ReadFreezeFrameData", "reads a freeze frame"),
    0x13: ("ReadDiagnosticTroubleCodes", "reads fault codes"),
    0x17: ("ReadStatusOfDTC", "reads fault codes"),
    0x18: ("ReadDTCByStatus", "reads fault codes"),
    0x19: ("ReadDTCInformation", "reads fault codes"),
    0x1A: ("ReadECUIdentification", "reads identification"),
    0x20: ("StopDiagnosticSession", "ends a session"),
    0x21: ("ReadDataByLocalIdentifier", "reads data"),
    0x22: ("ReadDataByIdentifier", "reads data"),
    0x24: ("ReadScalingDataByIdentifier", "reads data"),
    0x2A: ("ReadDataByPeriodicIdentifier", "reads data"),
    0x33: ("RequestRoutineResultsByLocalIdentifier", "reads a routine's results"),
    0x3A: ("RequestRoutineResultsByAddress", "reads a routine's results"),
    0x3E: ("TesterPresent", "keeps a session open"),
    0x81: ("StartCommunication", "opens a session"),
    0x82: ("StopCommunication", "ends a session"),
    0xA2: ("ReportProgrammedState", "reads data"),
    0xA9: ("ReadDiagnosticInformation", "reads fault codes"),
    0xAA: ("ReadDataByPacketIdentifier", "reads data"),
}
CHANGES = {
    0x04: ("ClearDTCs", "clears fault codes"),
    0x08: ("ControlOnBoardSystem", "takes control of a component"),
    0x10: ("DiagnosticSessionControl", "opens a session"),
    0x11: ("ECUReset", "resets an ECU"),
    0x14: ("ClearDiagnosticInformation", "clears fault codes"),
    0x23: ("ReadMemoryByAddress", "reads memory"),
    0x26: ("SetDataRates", "changes data rates"),
    0x27: ("SecurityAccess", "unlocks an ECU by security access"),
    0x28: ("CommunicationControl", "switches communication off or on"),
    0x29: ("Authentication", "unlocks an ECU"),
    0x2C: ("DynamicallyDefineDataIdentifier", "defines an identifier, which can expose memory"),
    0x2E: ("WriteDataByIdentifier", "writes data"),
    0x2F: ("InputOutputControlByIdentifier", "takes I/O control"),
    0x30: ("InputOutputControlByLocalIdentifier", "takes I/O control"),
    0x31: ("RoutineControl", "runs a routine"),
    0x32: ("StopRoutineByLocalIdentifier", "stops a routine"),
    0x34: ("RequestDownload", "starts a download to an ECU"),
    0x35: ("RequestUpload", "starts an upload from an ECU"),
    0x36: ("TransferData", "transfers data"),
    0x37: ("RequestTransferExit", "ends a transfer"),
    0x38: ("RequestFileTransfer", "transfers a file, or in KWP2000 runs a routine"),
    0x39: ("StopRoutineByAddress", "stops a routine"),
    0x3B: ("WriteDataByLocalIdentifier", "writes data"),
    0x3D: ("WriteMemoryByAddress", "writes memory"),
    0x83: ("AccessTimingParameter", "changes timing"),
    0x84: ("SecuredDataTransmission", "sends a request that is encrypted or signed"),
    0x85: ("ControlDTCSetting", "switches fault recording off or on"),
    0x86: ("ResponseOnEvent", "sets up responses to events"),
    0x87: ("LinkControl", "changes the bit rate"),
    0xA5: ("ProgrammingMode", "opens a programming session"),
    0xAE: ("DeviceControl", "takes I/O control"),
}
NAMED = READS | CHANGES

# The default and extended sessions: of UDS, with and without an answer, and of makers' KWP2000.
READING_SESSIONS = (0x01, 0x03, 0x81, 0x83, 0x89, 0x90, 0x92, 0xC0)
PROGRAMMING_SESSIONS = (0x02, 0x82, 0x85)

IS_READ = np.isin(np.arange(256), list(READS))
IS_READING_SESSION = np.isin(np.arange(256), READING_SESSIONS)
# Requests that a standard defines, and the answers to them.
IS_DEFINED = np.isin(np.arange(256) & ~ANSWER_BIT, list(NAMED)) | (np.arange(256) == REFUSAL)
